"""The settings that say where demonstrations come from."""

from pathlib import Path
from typing import Any

from tutee.contracts import Input
from tutee.data.columns import Columns
from tutee.render.eye import Lens
from tutee.settings import declared, setting

DEMONSTRATOR = "demonstrator"
"""Names the task's own in a list of sources."""


class DemonstrationSettings(Columns):
    demos: Any = setting(
        None, "datasets or trained runs, between commas; or none (default: the task's demonstrator)", path=True
    )
    demo_episodes: int = setting(50, "episodes to ask of a demonstrator or a run", low=1, high=100_000)

    def __post_init__(self) -> None:
        if isinstance(self.demos, str) and "," in self.demos and not Path(self.demos).expanduser().exists():
            object.__setattr__(self, "demos", tuple(filter(None, map(str.strip, self.demos.split(",")))) or self.demos)
        super().__post_init__()

    def demonstrations(self, lens: Lens | None, privileged: bool) -> dict[str, Input]:
        """The input to ask for: episodes as seen through a lens, with or without their privileged parts."""
        if isinstance(self.demos, str) and self.demos == "none":
            return {}
        columns = Columns(**{name: getattr(self, name) for name in declared(Columns)})
        options = {"episodes": self.demo_episodes, "lens": lens, "privileged": privileged, "columns": columns}
        return {"demonstrations": Input("demonstrations", self.demos, options)}
