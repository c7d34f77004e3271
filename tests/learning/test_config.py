import json
import re
from pathlib import Path

import pytest

from kiteprior.errors import ConfigError
from kiteprior.learning.config import Config, config_schema, load_config

DOCS = Path(__file__).parents[2] / "docs"


def from_text(tmp_path, text, preset=None):
    path = tmp_path / "settings.yaml"
    path.write_text(text, encoding="utf-8")
    return load_config(path, preset)


def test_a_file_overrides_the_preset_and_keeps_the_rest(tmp_path):
    config = from_text(tmp_path, "\ufeffmodel:\r\n  layers: 3\r\nfinetune:\r\n  rate: 1e-4\r\n", "paper")
    assert (config.model.layers, config.model.width, config.finetune.rate) == (3, 256, 1e-4)
    assert (config.model.backbone, config.model.direct_path) == ("joint", False)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "model:\n#  width: 64\n"])
def test_a_file_with_nothing_set_gives_the_defaults(tmp_path, text):
    assert from_text(tmp_path, text) == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {widht: 8}", "model.widht is not a setting; did you mean width?"),
        ("steps: 5", "steps is not a setting"),
        ("finetune: {steps: many}", "finetune.steps must be a whole number"),
        ("finetune: {rate: -1}", "finetune.rate must be above 0"),
        ("finetune: {rate: .nan}", "finetune.rate must be a finite number"),
        ("model: {width: 10, heads: 4}", "multiple of twice model.heads"),
        ("- 1", "the file must be settings"),
        ("model: [", "not valid YAML"),
        ("model: !!python/object:os.system {}", "not valid YAML"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        from_text(tmp_path, text)


def test_the_published_schema_is_current():
    assert json.loads((DOCS / "config.schema.json").read_text(encoding="utf-8")) == config_schema()


def test_the_manual_lists_every_setting_with_its_default():
    manual = (DOCS / "training.md").read_text(encoding="utf-8")
    for section, settings in Config().to_json().items():
        for name, default in settings.items():
            assert f"| `{section}.{name}` | {json.dumps(default).strip(chr(34))} |" in manual


def test_settings_that_only_attention_uses_still_get_the_attention_encoder_and_its_training():
    config = load_config({"model": {"layers": 2}})
    assert (config.model.backbone, config.pretrain.steps, config.finetune.noise) == ("kite", 60, 0.7)
    assert (config.pretrain.weight_decay, config.finetune.weight_decay) == (0.01, 0.05)
    assert config.finetune.dropout == 0.15
    assert load_config({"model": {"width": 64}}).model.backbone == "graph"
    assert load_config({"model": {"layers": 2, "backbone": "graph"}}).finetune == Config().finetune


@pytest.mark.parametrize("preset", ["paper", "hepa"])
def test_the_published_presets_keep_their_steps(preset):
    config = load_config(None, preset)
    assert (config.pretrain.steps, config.finetune.steps, config.finetune.validate_every) == (60, 300, 20)
