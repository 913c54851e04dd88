"""A study from a network's file to a paper's figure and table. Usage: python study.py NEW_RECORDING.edf"""

import argparse
import subprocess
import sys
from pathlib import Path

import eegboard

parser = argparse.ArgumentParser()
parser.add_argument("recording", help="a PhysioNet run 4, 8 or 12 of a subject who is not among --subjects")
parser.add_argument("--subjects", default="1-15")
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--n-iter", type=int, default=10)
arguments = parser.parse_args()

network = str(Path(__file__).with_name("paper_net.py"))
data = eegboard.DataConfig("eegmmi-lr", arguments.subjects, pick_channels="F7,F8,FC3,FC4,C3,Cz,C4,CP3,CP4")
settings = {"epochs": arguments.epochs}

# Check the network against the contract, on simulated trials.
subprocess.run([sys.executable, "-m", "eegboard", "check", network, "--set", "lr=0.03"], check=True)

# Run an ablation, and tune the learning rate inside each fold.
ablation = eegboard.evaluate(data, "subject-kfold", network, settings=settings, grid={"dropout": [0.0, 0.5]})
(tuned,) = eegboard.evaluate(
    data, "subject-kfold", network, settings=settings, tune={"lr": (0.001, 0.1, "log")}, n_iter=arguments.n_iter
)
print(ablation)
print("Each fold's choice:", [fold.best_params for fold in tuned.result.folds])

# Compare them with two baselines, in a figure and a table.
eegboard.evaluate(data, "subject-kfold", ["tangent-lr", "eye-channels"])
results = eegboard.load_results("eegboard-out")
results.plot_scores().savefig("scores.pdf")
Path("scores.tex").write_text(results.to_latex(), encoding="utf-8")

# Train on all subjects, and apply the saved model to a new recording.
model = eegboard.load_model(eegboard.fit_model(data, network, "paper_net.model", settings=settings))
trials = model.load_trials(arguments.recording, classes="T1=left_hand,T2=right_hand")
print("Predictions:", model.predict(trials).tolist())
print("Accuracy on the new recording:", model.score(trials)["accuracy"])
