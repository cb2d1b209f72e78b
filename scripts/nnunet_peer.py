"""Plan nnU-Net for one scan, and time its own predictor with untrained weights. It runs in nnU-Net's environment.

Arguments: a folder with imagesTr and labelsTr below raw/Dataset001_Knee, the configuration, device and threads.
"""

import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any


def main() -> None:
    folder, configuration, device, threads = Path(sys.argv[1]), *sys.argv[2:]
    os.environ.update({f"nnUNet_{name}": str(folder / name) for name in ("raw", "preprocessed", "results")})
    import torch
    from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints, plan_experiments
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    data, planned = (folder / name / "Dataset001_Knee" for name in ("raw", "preprocessed"))
    if not (planned / "nnUNetPlans.json").exists():
        extract_fingerprints([1], num_processes=1)
        plan_experiments([1])
    plans = PlansManager(str(planned / "nnUNetPlans.json"))
    dataset = json.loads((data / "dataset.json").read_text())
    own = plans.get_configuration(configuration)
    network = nnUNetTrainer.build_network_architecture(plans, own, 1, len(dataset["labels"]), False)
    predictor = nnUNetPredictor(use_mirroring=False, device=torch.device(device), allow_tqdm=False)
    predictor.manual_initialization(network, plans, own, [network.state_dict()], dataset, "nnUNetTrainer", None)
    torch.set_num_threads(int(threads))
    predict = predictor.predict_logits_from_preprocessed_data
    in_network = []

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        logits = predict(*arguments)
        in_network.append(time.perf_counter() - start)
        return logits

    predictor.predict_logits_from_preprocessed_data = timed
    (folder / "masks").mkdir(exist_ok=True)
    start = time.perf_counter()
    predictor.predict_from_files_sequential(str(data / "imagesTr"), str(folder / "masks"))
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(json.dumps({"seconds": seconds, "network": sum(in_network), "gb": peak, "patch": own.patch_size}))


if __name__ == "__main__":
    main()
