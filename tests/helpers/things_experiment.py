"""A simulated THINGS-EEG2 experiment that can be written in the layout of either release."""

import numpy as np
from scipy.io import savemat

from eegboard.datasets.builtin.things.releases import CHANNELS
from eegboard.datasets.priors import Prior

MAT_EEG_PATH = "ThingsEEG-Text/brain_feature/17channels/sub-{:02}/eeg_{}.mat"
MAT_IMAGE_PATH = "ThingsEEG-Text/visual_feature/Things{}/pytorch/cornet_s/sub-{:02}/feat_pca_{}.mat"
MAT_TEXT_PATH = "ThingsEEG-Text/textual_feature/Things{}/text/CLIPText/sub-{:02}/text_feat_{}.mat"
FEATURE_MAP_PATH = "dnn_feature_maps/pca_feature_maps/cornet_s/pretrained-True/layers-all/pca_feature_maps_{}.npy"


def create_parent_directory(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


class ThingsExperiment:
    """The EEG is linear in a picture's first six image features. Each attribute is a dict by partition."""

    def __init__(self, seen=12, pictures=3, unseen=50, repetitions=2, image_width=8, text_width=5):
        rng = np.random.default_rng(0)
        self.class_numbers = {"train": np.arange(seen * pictures) // pictures + 1, "test": np.arange(unseen) + 1}
        self.labels, self.stimuli, self.image_features, self.text_features, self.eeg = {}, {}, {}, {}, {}
        waveforms = rng.normal(size=(6, 17, 100))
        for partition, repetition_count in (("train", 4), ("test", repetitions)):
            labels = [f"{partition}_thing{number:04}" for number in self.class_numbers[partition]]
            self.labels[partition] = labels
            self.stimuli[partition] = [f"{label}_{index}s" for index, label in enumerate(labels)]
            self.image_features[partition] = rng.normal(size=(len(labels), image_width))
            self.text_features[partition] = rng.normal(size=(len(labels), text_width))
            self.eeg[partition] = rng.normal(size=(len(labels), repetition_count, 17, 100))
            self.eeg[partition] += np.tensordot(self.image_features[partition][:, :6], waveforms, 1)[:, None]

    def write_metadata(self, directory):
        metadata = {}
        for partition, labels in self.labels.items():
            numbered_labels = zip(self.class_numbers[partition], labels, strict=True)
            metadata[f"{partition}_img_concepts"] = [f"{number:05}_{label}" for number, label in numbered_labels]
            metadata[f"{partition}_img_files"] = [f"{stimulus}.jpg" for stimulus in self.stimuli[partition]]
        np.save(create_parent_directory(directory / "image_metadata.npy"), metadata)

    def write_official_release(self, directory, channel_order=slice(None)):
        self.write_metadata(directory)
        for partition, file_suffix in (("train", "training"), ("test", "test")):
            arrays = {
                "preprocessed_eeg_data": self.eeg[partition][:, :, channel_order],
                "ch_names": list(CHANNELS[channel_order]),
                "times": np.arange(-20, 80) / 100,
            }
            np.save(create_parent_directory(directory / f"sub-01/preprocessed_eeg_{file_suffix}.npy"), arrays)
            feature_maps = {"all_layers": self.image_features[partition].astype(np.float32)}
            np.save(create_parent_directory(directory / FEATURE_MAP_PATH.format(file_suffix)), feature_maps)

    def write_bravl_release(self, directory, subject_number=1, test_order=slice(None)):
        train_eeg, test_eeg = self.eeg["train"], self.eeg["test"]
        picture_indices = {
            "train": np.arange(len(train_eeg)),
            "test": np.tile(np.arange(len(test_eeg)), test_eeg.shape[1])[test_order],
        }
        epochs = {"train": train_eeg.mean(axis=1), "test": test_eeg.swapaxes(0, 1).reshape(-1, 17, 100)[test_order]}
        for partition, file_suffix in (("train", "train_data_within"), ("test", "test_data")):
            indices = picture_indices[partition]
            variables = {
                "data": np.roll(epochs[partition], subject_number - 1, axis=1),
                "class_idx": self.class_numbers[partition][indices][None],
            }
            savemat(create_parent_directory(directory / MAT_EEG_PATH.format(subject_number, file_suffix)), variables)
            for pattern, features in ((MAT_IMAGE_PATH, self.image_features), (MAT_TEXT_PATH, self.text_features)):
                path = directory / pattern.format(partition.title(), subject_number, partition)
                savemat(create_parent_directory(path), {"data": features[partition][indices]})

    def build_text_prior(self):
        columns = (self.text_features, self.labels, self.stimuli)
        return Prior(*(np.concatenate([column["train"], column["test"]]) for column in columns), "an-encoder")
