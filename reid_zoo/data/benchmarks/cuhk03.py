"""CUHK03 (Li et al., CVPR 2014) under the new protocol of Zhong et al. (CVPR 2017)."""

from reid_zoo.data.benchmarks.market1501 import FOLDERS, Market1501


class CUHK03(Market1501):
    """The boxes that a detector found, in Market-1501's layout: 767 training and 700 test people."""

    name = "cuhk03-np"
    homepage = "https://github.com/zhunzhong07/person-re-ranking/tree/master/CUHK03-NP"
    terms = "Academic research only. Cite Li et al., CVPR 2014, and Zhong et al., CVPR 2017."
    unpacks_to = "cuhk03-np/detected"
    contents = dict.fromkeys(FOLDERS, "/0001_c1_1.png")

    @property
    def source(self) -> str:
        return CUHK03.name


class CUHK03Labeled(CUHK03):
    """The same people, in boxes that the authors drew."""

    name = "cuhk03-np-labeled"
    unpacks_to = "cuhk03-np/labeled"
