# %% [markdown]
# # From sessions to a figure
#
# Run this file with `uv run python examples/study.py`, or cell by cell in VS Code or Spyder. It writes into
# `example_study/`. **The children are simulated, so no result describes real ones.**

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import candychest

directory = Path("example_study")
sessions = directory / "sessions"
groups = {
    f"{prefix}{number}": group
    for prefix, group in (("A", "autistic"), ("T", "typical"))
    for number in range(4)
}

# %% [markdown]
# ## Record
# A simulated player plays the short demo game, without a window. With your own sessions, skip this cell.

# %%
for seed, (participant, group) in enumerate(groups.items()):
    if not (sessions / f"{participant}_visit1.h5").exists():
        candychest.play(
            participant, sessions, age_months=48 + seed % 4 * 6, script="demo",
            player=group, seed=seed, speed=1000, headless=True, allow_video=False,
        )  # fmt: skip
labels = directory / "groups.csv"
pd.Series(groups, name="group").to_csv(labels, index_label="participant")

# %% [markdown]
# ## Features
# `analyse` writes a report for each child and one for the cohort, and returns every feature.

# %%
analysis = candychest.analyse(sessions, labels=labels)
features = pd.DataFrame({entry["participant"]: entry["features"] for entry in analysis["sessions"]}).T
print(features[["face_share", "fixation_duration_s"]].astype(float).groupby(groups).mean())

# %% [markdown]
# ## Dwell time by area of interest
# The export has a row for each trial and area of interest (AOI).

# %%
candychest.export(sessions, format="csv", labels=labels, out=directory / "tables", overwrite=True)
trial_aois = pd.read_csv(directory / "tables" / "trial_aois.csv").query("left_out == 0")
dwell_time_s = trial_aois.groupby(["aoi", "group", "participant"])["dwell_time_s"].mean()
group_means_s = dwell_time_s.groupby(["aoi", "group"]).mean().unstack()
group_means_s.plot.barh(xlabel="Dwell time per trial (s)", ylabel="", title="Simulated children")
plt.savefig(directory / "dwell_time.pdf", bbox_inches="tight")

# %% [markdown]
# ## Time course
# Looking at faces after each question, compared between the groups by a cluster permutation test. The output
# directory has the figures and a methods paragraph.

# %%
time_course = candychest.study_timecourse(
    sessions, event="question", value="*_face", labels=labels, out=directory / "time_course", overwrite=True
)
print(pd.DataFrame(time_course["clusters"]))
