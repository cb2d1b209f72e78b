"""The evaluation of the SUSAN paper, on any labelled source and target."""
