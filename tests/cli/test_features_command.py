"""`eegboard features`, with small random models of the default classes and with real weights."""

import json
import shutil
import wave
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy.io import wavfile
from typer.testing import CliRunner

from eegboard import InputError
from eegboard.cli.features import app
from eegboard.datasets.priors import read_prior
from eegboard.datasets.priors.features.checkpoint import find_checkpoint
from eegboard.datasets.priors.features.items import read_text_table
from eegboard.datasets.priors.features.media import read_clips, read_sound
from eegboard.datasets.priors.features.render import render_clips

LAYER_SIZES = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION_SIZES = LAYER_SIZES | {"image_size": 32, "patch_size": 16}
CROP_SIZES = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "red", "blue", "wok", "bee", "picture", "of"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EEGBOARD_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def clip_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    render_clips(directory, takes=1, seed=0)
    return directory


@pytest.fixture
def images():
    """Two images, which are also saved under images/."""
    saved_images = []
    for relative_path, colour in (("00001_bee/bee_1.png", "yellow"), ("00002_wok/wok_1.png", "navy")):
        path = Path("images", relative_path)
        path.parent.mkdir(parents=True)
        saved_images.append(Image.new("RGB", (48, 40), colour))
        saved_images[-1].save(path)
    return saved_images


@pytest.fixture
def hub_access(monkeypatch):
    """Skips the test if the Hugging Face hub is unreachable."""
    # The HTTP client passes this timeout to `poll`, which overflows above 24 days, so the environment's is replaced.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 120)
    try:
        find_checkpoint("facebook/dinov2-small")
    except InputError as error:
        pytest.skip(str(error))


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def compute_prior(command, source, *options, encoder="model"):
    run_command(command, source, "--encoder", encoder, *options)
    return read_prior(f"{command}.npz")


def save_model(model, *components):
    """Save to model/ with noise on every weight, so that no bias is zero and no norm is the identity."""
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    for component in (model, *components):
        component.save_pretrained("model")
    return model.eval()


def make_tokenizer():
    return transformers.BertTokenizer(vocab={word: token_id for token_id, word in enumerate(VOCABULARY)})


def write_sounds(*durations, sampling_rate=22050):
    paths = []
    for index, duration in enumerate(durations):
        path = Path(f"sounds/class{index}/noise.wav")
        path.parent.mkdir(parents=True)
        samples = np.random.default_rng(index).uniform(-0.5, 0.5, (duration * sampling_rate, 2))
        wavfile.write(path, sampling_rate, samples)
        paths.append(path)
    return paths


def read_first_clip(clip_directory, action, clip_seconds=4, frame_count=16):
    (path,) = (clip_directory / action).iterdir()
    return next(read_clips(path, clip_seconds, frame_count))


def test_videomae_features_equal_classifier_input(clip_directory, caplog):
    normalization = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    processor = transformers.VideoMAEImageProcessor(**CROP_SIZES, **normalization)
    model = save_model(transformers.VideoMAEForVideoClassification(transformers.VideoMAEConfig(**VISION_SIZES)))
    # The released checkpoints have separate attention biases and the legacy processor configuration.
    assert any(key.endswith("q_bias") for key in load_file("model/model.safetensors"))
    legacy_config = {"feature_extractor_type": "VideoMAEFeatureExtractor", "size": 32, "crop_size": 32}
    Path("model/preprocessor_config.json").write_text(json.dumps(legacy_config | normalization))

    prior = compute_prior("video", clip_directory, "--seconds", 2, "--batch-size", 3, "--note", "drawn")
    model.classifier = torch.nn.Identity()
    model_inputs = processor(read_first_clip(clip_directory, "tongue", 2), return_tensors="pt")
    assert_allclose(prior.features[8], model(**model_inputs).logits[0], atol=1e-5)
    assert prior.label[::2].tolist() == ["both_hands", "feet", "left_hand", "right_hand", "tongue"]
    assert prior.stimulus[8:].tolist() == ["rendered-0-000@0s", "rendered-0-000@2s"]
    assert (prior.encoder, prior.revision, prior.note) == ("model", find_checkpoint("model").revision, "drawn")

    with caplog.at_level("INFO", logger="eegboard"):
        compute_prior("video", clip_directory, "--seconds", 2)
    assert "0 computed, 5 reused" in caplog.text
    assert len(compute_prior("video", clip_directory).label) == 5


def test_released_small_videomae_runs_with_six_heads(clip_directory):
    processor = transformers.VideoMAEImageProcessor(**CROP_SIZES)
    config = transformers.VideoMAEConfig(**VISION_SIZES | {"hidden_size": 48, "num_attention_heads": 16})
    save_model(transformers.VideoMAEForVideoClassification(config), processor)
    shutil.copytree("model", "videomae-small-finetuned-kinetics")
    model_inputs = processor(read_first_clip(clip_directory, "feet"), return_tensors="pt")
    # Any other checkpoint was trained with the head count that it declares.
    features = []
    for encoder, head_count in (("model", 16), ("videomae-small-finetuned-kinetics", 6)):
        model = transformers.VideoMAEForVideoClassification.from_pretrained("model", num_attention_heads=head_count)
        model.classifier = torch.nn.Identity()
        features.append(compute_prior("video", clip_directory, encoder=encoder).features[1])
        assert_allclose(features[-1], model(**model_inputs).logits[0], atol=1e-5)
    assert np.abs(features[0] - features[1]).max() > 1e-3


def test_video_encoder_sets_frame_count(clip_directory):
    predictor_sizes = {"pred_hidden_size": 12, "pred_num_attention_heads": 2, "pred_num_hidden_layers": 1}
    config = transformers.VJEPA2Config(**LAYER_SIZES, **predictor_sizes, crop_size=32, frames_per_clip=4)
    processor = transformers.VJEPA2VideoProcessor(crop_size=32)
    model = save_model(transformers.VJEPA2Model(config), processor)
    model_inputs = processor(read_first_clip(clip_directory, "feet", frame_count=4), return_tensors="pt")
    expected = model(**model_inputs).last_hidden_state[0].mean(0)
    assert_allclose(compute_prior("video", clip_directory).features[1], expected, atol=1e-5)


def test_image_encoder_without_pooler_returns_mean_token(images, clip_directory):
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    model = save_model(transformers.ViTForImageClassification(transformers.ViTConfig(**VISION_SIZES)), processor)

    def encode_images(inputs):
        return model.vit(**processor(inputs, return_tensors="pt")).last_hidden_state.mean(1)

    prior = compute_prior("image", "images")
    assert_allclose(prior.features, encode_images(images), atol=1e-5)
    assert (prior.label.tolist(), prior.stimulus.tolist()) == (["bee", "wok"], ["bee_1", "wok_1"])
    expected = encode_images(read_first_clip(clip_directory, "feet")).mean(0)
    assert_allclose(compute_prior("video", clip_directory).features[1], expected, atol=1e-5)


def test_clip_returns_projected_embeddings(images):
    text_config = LAYER_SIZES | {"vocab_size": len(VOCABULARY), "bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 0}
    config = transformers.CLIPConfig(text_config=text_config, vision_config=VISION_SIZES, projection_dim=6)
    processor = transformers.CLIPImageProcessor(**CROP_SIZES)
    tokenizer = make_tokenizer()
    model = save_model(transformers.CLIPModel(config), processor, tokenizer)
    Path("names.txt").write_text("bee\nred_wok\n")
    tokens = tokenizer(["bee", "red wok"], padding=True, return_tensors="pt", return_token_type_ids=False)
    output = model(**tokens, **processor(images, return_tensors="pt"))
    priors = compute_prior("image", "images"), compute_prior("text", "names.txt", "--names")
    for prior, expected in zip(priors, (output.image_embeds, output.text_embeds), strict=True):
        assert_allclose(prior.features / np.linalg.norm(prior.features, axis=1, keepdims=True), expected, atol=1e-5)


def test_gpt_neo_mean_token_ignores_padding():
    config = transformers.GPTNeoConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=12,
        num_layers=2,
        num_heads=2,
        attention_types=[[["global", "local"], 1]],
        max_position_embeddings=8,
        bos_token_id=2,
        eos_token_id=3,
    )
    model = save_model(transformers.GPTNeoForCausalLM(config), make_tokenizer())
    Path("texts.csv").write_text("label,text\nbee,bee\nwok,a red blue wok\n")
    expected = [
        model.transformer(torch.tensor([token_ids])).last_hidden_state[0].mean(0)
        for token_ids in ([2, 9, 3], [2, 5, 6, 7, 8, 3])
    ]
    assert_allclose(compute_prior("text", "texts.csv").features, expected, atol=1e-5)
    Path("texts.csv").write_text("label,text\nbee,a a a a a a a bee\n")
    with pytest.raises(InputError, match="line 2: the text has 10 tokens"):
        compute_prior("text", "texts.csv")


def test_blip_captions_continue_prompt_and_omit_it(images):
    token_config = {"vocab_size": len(VOCABULARY), "bos_token_id": 2, "sep_token_id": 3, "encoder_hidden_size": 12}
    config = transformers.BlipConfig(text_config=LAYER_SIZES | token_config, vision_config=VISION_SIZES)
    model = transformers.BlipForConditionalGeneration(config)
    model.text_decoder.cls.predictions.decoder.bias[:5] = -100  # suppresses the special tokens
    processor = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    tokenizer = make_tokenizer()
    save_model(model, processor, tokenizer)
    run_command("captions", "images", "--model", "model")

    items = read_text_table(Path("captions.csv"))
    assert [(item.label, item.stimulus) for item in items] == [("bee", "bee_1"), ("wok", "wok_1")]
    for item, image in zip(items, images, strict=True):
        prompt_ids = tokenizer("a picture of", return_tensors="pt")["input_ids"]
        token_ids = model.generate(**processor(image, return_tensors="pt"), input_ids=prompt_ids, max_new_tokens=40)
        assert f"a picture of {item.source}" == " ".join(VOCABULARY[token_id] for token_id in token_ids[0, 1:])


@pytest.mark.parametrize("enable_fusion", [False, True])
def test_clap_returns_deterministic_unit_projection(enable_fusion):
    audio_sizes = {"depths": [1] * 4, "num_attention_heads": [1] * 4, "patch_embeds_hidden_size": 4, "hidden_size": 32}
    config = transformers.ClapConfig(
        text_config=LAYER_SIZES | {"vocab_size": 9}, audio_config=audio_sizes | {"enable_fusion": enable_fusion}
    )
    processor = transformers.ClapFeatureExtractor(truncation="fusion" if enable_fusion else "rand_trunc")
    model = save_model(transformers.ClapModel(config), processor)

    def encode_waveform(waveform):
        spectrogram = processor(waveform, sampling_rate=48000, return_tensors="pt")["input_features"]
        return model.get_audio_features(spectrogram, is_longer=torch.tensor([[False]])).pooler_output[0].numpy()

    short_waveform, long_waveform = (read_sound(path, 48000) for path in write_sounds(1, 12))
    prior = compute_prior("audio", "sounds")
    assert prior.features.shape == (2, 512)
    assert np.linalg.norm(prior.features[0]) == pytest.approx(1)
    window_features = [encode_waveform(window) for window in np.array_split(long_waveform, 2)]
    assert_allclose(prior.features, [encode_waveform(short_waveform), np.mean(window_features, axis=0)], atol=1e-5)


def test_whisper_mean_excludes_padding():
    sizes = {}
    for module_name in ("encoder", "decoder"):
        sizes |= {f"{module_name}_layers": 1, f"{module_name}_attention_heads": 2, f"{module_name}_ffn_dim": 8}
    processor = transformers.WhisperFeatureExtractor()
    model = save_model(transformers.WhisperModel(transformers.WhisperConfig(d_model=8, **sizes)), processor)
    (path,) = write_sounds(1, sampling_rate=16000)
    model_inputs = processor(read_sound(path, 16000), sampling_rate=16000, return_tensors="pt")
    expected = model.encoder(**model_inputs).last_hidden_state[0, :50].mean(0)
    assert_allclose(compute_prior("audio", "sounds").features[0], expected, atol=1e-5)


def test_missing_incomplete_or_unsuitable_model_is_rejected(clip_directory, images, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="model nobody/nothing cannot be loaded"):
        compute_prior("video", clip_directory, encoder="nobody/nothing")

    model = transformers.VideoMAEModel(transformers.VideoMAEConfig(**VISION_SIZES))
    save_model(model, transformers.VideoMAEImageProcessor(**CROP_SIZES))
    Path("names.txt").write_text("bee")
    write_sounds(1)
    for arguments in (("image", "images"), ("text", "names.txt", "--names"), ("audio", "sounds")):
        with pytest.raises(InputError, match=r"model (encodes videos|does not encode|cannot be loaded)"):
            compute_prior(*arguments)

    weights = load_file("model/model.safetensors")
    save_file({key: value for key, value in weights.items() if "q_bias" not in key}, "model/model.safetensors")
    with pytest.raises(InputError, match="model lacks 1 of its weights"):
        compute_prior("video", clip_directory)
    assert not list(Path().glob("*.npz"))


def test_real_weights_reproduce_shipped_prior_and_encode_filmed_clip(clip_directory, real_data, hub_access):
    shipped_prior = read_prior(files("eegboard.datasets.priors") / "shipped/rendered-clips.npz")
    shutil.copytree(clip_directory / "left_hand", "videos/left_hand")
    Path("videos/one_hand").mkdir()
    shutil.copy(real_data("clips") / "one_hand/asl_yes.mkv", "videos/one_hand")
    prior = compute_prior("video", "videos", encoder=f"{shipped_prior.encoder}@{shipped_prior.revision}")
    distances = np.linalg.norm(shipped_prior.features - prior.features[0], axis=1)
    nearest_index = distances.argmin()
    assert shipped_prior.label[nearest_index] == "left_hand"
    assert shipped_prior.stimulus[nearest_index] == prior.stimulus[0]
    assert distances[nearest_index] < 0.02 * np.linalg.norm(prior.features[0])
    assert (prior.features.shape, prior.label[1], prior.revision) == ((2, 384), "one_hand", shipped_prior.revision)


def test_speech_is_deterministic_and_follows_changed_text(monkeypatch, hub_access):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    pytest.importorskip("piper")
    Path("texts.csv").write_text("label,stimulus,text\nwok,a,wok\nwok,b,wok\n")
    run_command("speech", "texts.csv")
    original_content = Path("speech/wok/a.wav").read_bytes()
    assert Path("speech/wok/b.wav").read_bytes() == original_content
    shutil.rmtree("cache")
    Path("texts.csv").write_text("label,stimulus,text\nwok,a,wok\nwok,b,a wok full of noodles on a stove\n")
    run_command("speech", "texts.csv")
    assert Path("speech/wok/a.wav").read_bytes() == original_content
    with wave.open("speech/wok/b.wav") as file:
        assert 1 < file.getnframes() / file.getframerate() < 4
