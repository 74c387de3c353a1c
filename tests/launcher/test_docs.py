import re

from launch import SOURCE, info
from printed import CATALOGUES

TOPICS = re.findall(r"^\[(.*)\]$", CATALOGUES, re.M)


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
    assert len(TOPICS) == len(set(TOPICS))
    code = "".join(path.read_text() for path in (SOURCE / "framework").rglob("*.?pp"))
    assert [topic for topic in TOPICS if f'"{topic}"' not in code] == []
    assert set(re.findall(r'render\(\s*"([\w-]+)"', code)) <= set(TOPICS)


def test_every_topic_is_looked_for_in_what_some_test_has_made_ferry_say():
    tests = [path for kind in ("*.py", "*.?pp") for path in (SOURCE / "tests").rglob(kind)]
    calls = re.findall(r"\bsays\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)",
                       "".join(path.read_text() for path in tests))
    assert [topic for topic in TOPICS if not any(f'"{topic}"' in call for call in calls)] == []


def test_every_link_in_the_docs_leads_somewhere():
    for page in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]:
        for path, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub(
                r"```.*?```", "", page.read_text(), flags=re.S)):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not heading or f"# {heading}\n" in re.sub(
                r"(?<!#) ", "-", target.read_text().lower().replace("'", "")), (page, heading)
