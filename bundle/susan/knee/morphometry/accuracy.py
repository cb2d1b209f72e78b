"""The measured error of each kind of figure, as the page of measurements states it.

The values are those under "Thickness" in docs/results.md, and are of masks from the shipped knee model.
"""

ERRORS = {
    "thickness": (
        "On 20 simulated knees in 3 mm sagittal slices, femoral cartilage was 0.04 mm too thick on average (95% limits "
        "of agreement -0.20 to +0.27), and tibial cartilage 0.13 mm (-0.22 to +0.48). The limits of single regions "
        "were wider, and the masks showed 87 to 95% of a true difference between knees."
    ),
    "volume": "Cartilage volume shares the error of thickness. Its own error has not been measured.",
    "denuded area": (
        "Where simulated knees had none, the masks had 0.07% of the femoral area (14 knees) and 0.06% of the tibial "
        "(11 knees). Loss at the rim of a plate lowers the total area instead."
    ),
    "relaxation": "The error of relaxation times has not been measured against another method on real knees.",
}
