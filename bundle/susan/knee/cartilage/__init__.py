"""The second stage of the knee model, which reads cartilage at 0.3 mm."""
