"""Search by text: a linear map from the text features of SigLIP 2 to any deep model's embeddings."""
