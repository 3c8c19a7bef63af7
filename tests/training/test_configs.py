import gin
import pytest

from tests.training.tiny_task import CONFIG
from zoo import ZooError
from zoo.training import configs
from zoo.training.configs import Listing, bundled_configs, find_config
from zoo.training.settings import configured


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    root = tmp_path / "bundle"
    (root / "paper").mkdir(parents=True)
    (root / "tiny.gin").write_text(f"# The default.\n# Score: 91.0\n{CONFIG}Tiny.width = 1\n")
    (root / "paper/tiny.gin").write_text("include 'tiny.gin'  # the base\ntrain.seed = 2\n")
    (root / "paper/fragment.gin").write_text("train.seed = 3\n")
    monkeypatch.setattr(configs, "BUNDLED", root)
    return root


def test_lists_the_configs_that_name_a_task(bundle):
    assert bundled_configs() == [
        Listing("tiny", "tiny", "The default.", "91.0"),
        Listing("paper/tiny", "tiny", "", ""),
    ]


def test_finds_names_and_paths(bundle):
    for config in ("paper/tiny", "paper/tiny.gin", bundle / "paper/tiny.gin"):
        assert find_config(config) == bundle / "paper/tiny.gin"
    with pytest.raises(ZooError, match="nothing: is neither"):
        find_config("nothing")


def test_a_users_file_includes_its_neighbour_and_the_bundled_file_of_its_own_name(bundle, tmp_path):
    (tmp_path / "rate.gin").write_text("train.learning_rate = 0.5")
    text = "Tiny.width = 7\r\ninclude 'tiny.gin'\r\ninclude \"rate.gin\"\r\ntrain.steps = 5\r\n"
    (tmp_path / "tiny.gin").write_bytes(text.encode("utf-8-sig"))
    with configured(tmp_path / "tiny.gin", ["train.steps = 6"]) as (settings, _):
        assert (settings.task.width, settings.learning_rate, settings.steps) == (1, 0.5, 6)


def test_gin_is_cleared_before_and_after(bundle):
    gin.bind_parameter("Tiny.batch_size", 99)
    with configured("paper/tiny") as (settings, _):
        assert (settings.task.batch_size, settings.seed) == (4, 2)
    assert gin.config_str() == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Tiny.widht = 3", r"mine\.gin: line 3: .*'widht'"),
        ("Tinny.width = 3", r"line 3: .*'Tinny'"),
        ("adamw.decay = 3", r"line 3: .*'decay'"),
        ("train.schedule = @cosin", r"@cosin"),
        ("Tiny.width = = 3", r"line 3"),
        ("Tiny.width = %WIDTH", r"WIDTH"),
        ("import no_such_module", r"no_such_module"),
        ("include 'missing.gin'", r"includes 'missing\.gin'"),
        ("include 'mine.gin'", r"includes 'mine\.gin'"),
        ("train.steps = 0", r"train\.steps must be"),
        ("train.task = @Tiny", r"train\.task must be"),
        ("train.mixed_precision = 'half'", r"train\.mixed_precision must be"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(bundle, tmp_path, line, message):
    path = tmp_path / "mine.gin"
    path.write_text(f"include 'tiny.gin'\n\n{line}\n")
    with pytest.raises(ZooError, match=message) as caught, configured(path):
        pass
    assert "\n" not in str(caught.value)
    assert gin.config_str() == ""


@pytest.mark.parametrize("listing", bundled_configs(), ids=lambda listing: listing.name)
def test_every_bundled_config_makes_its_task(listing):
    with configured(listing.name) as (settings, _):
        assert settings.task.name == listing.task
    assert listing.summary
