"""IDE: a backbone trained to tell the training people apart (Zheng et al., 2016)."""
