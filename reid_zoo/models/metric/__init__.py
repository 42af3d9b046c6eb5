"""A metric learnt in closed form over the features of any model: KISSME, label-free KISSME, XQDA, GMM+XQDA."""
