"""The measured error of each kind of figure, as the page of measurements states it.

The values are those under "Thickness" in docs/results.md, and are of masks from the shipped knee model.
"""

ERRORS = {
    "thickness": (
        "On 20 simulated knees in 3 mm sagittal slices, femoral cartilage was 0.16 mm too thick on average (95% limits "
        "of agreement -0.12 to +0.45), and tibial cartilage 0.33 mm (-0.13 to +0.78). The limits of single regions "
        "were wider, and the masks showed 80 to 88% of a true difference between knees."
    ),
    "volume": "Cartilage volume shares the error of thickness. Its own error has not been measured.",
    "denuded area": (
        "Where simulated knees had none, the masks had 0.16% of the femoral area (14 knees) and 0.01% of the tibial "
        "(11 knees). Loss at the rim of a plate lowers the total area instead."
    ),
    "relaxation": "The error of relaxation times has not been measured against another method on real knees.",
}
