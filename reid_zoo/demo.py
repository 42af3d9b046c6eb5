"""`make demo`: search rendered people with the default model, and show what it finds as a page."""

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.search.results import write_results

PAGE = "demo.html"
SHOWN_QUERIES, SHOWN_RANKS = 4, 8


def main() -> None:
    # The default model has never seen anybody change clothes, so each person keeps their first outfit.
    protocol = Synthetic().test_protocols()[0]
    queries = [sample for sample in protocol.query if sample.outfit == "0" and sample.camera == "0"]
    known = [sample for sample in protocol.gallery if sample.outfit == "0" and sample.camera != "0"]

    gallery = reid_zoo.Gallery(reid_zoo.load())
    gallery.add([sample.person for sample in known], [sample.path for sample in known], progress=True)
    paths = [sample.path for sample in queries]
    results = gallery.search(paths, SHOWN_RANKS)

    print(f"{gallery.model.record.name} looks for {len(queries)} rendered people among {len(known)} other crops.\n")
    for query, matches in zip(queries[:SHOWN_QUERIES], results, strict=False):
        marks = (f"{match.name}{'*' if match.name == query.person else ' '}" for match in matches)
        print(f"  person {query.person} -> {' '.join(marks)}")
    right = sum(matches[0].name == query.person for query, matches in zip(queries, results, strict=True))
    print(f"\n* is the right person. Over all queries, rank-1 is {right / len(queries):.0%}.")
    write_results(PAGE, gallery, paths, results, overwrite=True)
    print(f"Open {PAGE} to see the ranked crops.")


if __name__ == "__main__":
    main()
