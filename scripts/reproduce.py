"""Run the whole study of the SUSAN paper on two labelled cohorts. It resumes. See docs/reference/papers.md."""

import argparse
import logging
from pathlib import Path

from susan.errors import SusanError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("source", type=Path, help="labelled scans, in images/ and labels/ or as SKI10 comes")
    parser.add_argument("target", type=Path, help="labelled scans of the other contrast")
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", choices=("full", "small"), help="of the paper's networks; full where there is a GPU")
    parser.add_argument("--minutes", type=float, help="a budget for the whole study; without one, no limit")
    parser.add_argument("--max_steps", type=int, help="of each training")
    parser.add_argument("--atlases", type=int, help="how many; the default is all, or what the budget allows")
    parser.add_argument("--seed", type=int, help="of the split and the trainings")
    parser.add_argument("--labels", help="names of labels 1 to N, as in myo,lv,rv")
    parser.add_argument("--label_map", help="renumbers stored labels, as in 25:0,8:1")
    parser.add_argument(
        "--never_test", nargs="+", metavar="SUBJECT", help="target subjects that guided earlier choices"
    )
    parser.add_argument("--other_people", action="store_true", help="a name in both cohorts is not the same person")
    parser.add_argument("--orientation", help="the true axes of the source's files, where their headers are wrong")
    parser.add_argument("--device", default=None, help="cpu, cuda or cuda:N")
    parser.add_argument("--jobs", type=int, default=None, help="registrations at a time")
    options = vars(parser.parse_args())
    source, target, output, device, jobs = map(options.pop, ("source", "target", "output", "device", "jobs"))
    from susan.study.stages import Settings, Study

    logging.basicConfig(format="%(message)s")
    logging.getLogger("susan").setLevel(logging.INFO)
    try:
        print(Study(output, Settings(**options), device, jobs).run(source, target))
    except (SusanError, OSError) as error:
        parser.exit(getattr(error, "exit_code", 1), f"{parser.prog}: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "\nInterrupted. The same command again resumes.\n")


if __name__ == "__main__":
    main()
