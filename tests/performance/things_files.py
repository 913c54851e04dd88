"""Write one synthetic subject of THINGS-EEG2 at full size (2 GB) in DIRECTORY/official and DIRECTORY/bravl."""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    experiment_type = runpy.run_path(str(Path(__file__).parents[1] / "helpers/things_experiment.py"))[
        "ThingsExperiment"
    ]
    experiment = experiment_type(seen=1654, pictures=10, unseen=200, repetitions=80, image_width=1000, text_width=512)
    experiment.write_official_release(Path(sys.argv[1], "official"))
    experiment.write_bravl_release(Path(sys.argv[1], "bravl"))
