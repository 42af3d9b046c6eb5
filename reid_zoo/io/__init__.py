"""Images, boxes, videos and text files, as people really save them."""
