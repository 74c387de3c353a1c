import re

from launch import SOURCE, info


def test_the_readme_shows_the_rings_own_source():
    shown = re.search(r"```cpp\n(.*?)```", (SOURCE / "README.md").read_text(), re.S).group(1)
    assert "ferry::Context" in shown
    assert (SOURCE / "tools/ring/ring.cpp").read_text().endswith(shown)


def test_the_reference_has_every_parameter_with_its_default(ferry_info):
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", (SOURCE / "docs/parameters.md").read_text(), re.M)
    documented = {name: default for name, default in rows if name.startswith(("btl", "mca"))}
    declared = {
        entry["name"]: f"`{entry['default']}`" if entry["default"] else "empty"
        for entry in info(ferry_info)["parameters"]
    }
    declared["mca_base_component_path"] = "`<libdir>/ferry`"
    assert documented == declared


def test_the_code_and_the_catalogues_name_the_same_topics():
    catalogues = "".join(path.read_text() for path in (SOURCE / "help_text").glob("*.txt"))
    topics = re.findall(r"^\[(.*)\]$", catalogues, re.M)
    assert len(topics) == len(set(topics))
    code = "".join(path.read_text() for path in (SOURCE / "framework").rglob("*.?pp"))
    assert [topic for topic in topics if f'"{topic}"' not in code] == []
    assert set(re.findall(r'render\(\s*"([\w-]+)"', code)) <= set(topics)
