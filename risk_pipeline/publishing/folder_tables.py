"""Tables that are folders, on this machine or in object storage."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from pathlib import PurePosixPath

from risk_pipeline.inputs.remote_storage import Place, reaching
from risk_pipeline.publishing.destination import Change, Destination, Found, Published, TableState, Wanted


class FolderTables(Destination):
    def __init__(self, workflow: str, place: Place, prefix: str) -> None:
        super().__init__(workflow)
        self.place, self.files, self.prefix = place, place.files, prefix

    def write(self, name: str, wanted: Wanted) -> Published:
        with self.reaching(f"publish {name} to"):
            found = self.found(self.place / name)
            if found.state.workflow != self.workflow if found else self._holds_strangers(self.place / name):
                raise self.not_ours(f"{self.place.shown}/{name}")
            if (change := Change(name, found or Found(TableState(workflow=self.workflow), {}), wanted)).is_needed:
                self.commit(self.place / name, change)
        return change.published

    def tables(self) -> dict[str, Found]:
        with self.reaching("look at the published tables in"):
            tables = {
                name: self.found(self.place / name) for name in self.names(self.place) if name.startswith(self.prefix)
            }
        return {name: found for name, found in tables.items() if found and found.state.workflow == self.workflow}

    def names(self, folder: Place) -> list[str]:
        try:
            return sorted(
                PurePosixPath(path).name
                for path in self.files.ls(folder.path, detail=False)
                if path.rstrip("/") != folder.path
            )
        except (FileNotFoundError, NotADirectoryError):
            return []

    def reaching(self, doing: str) -> AbstractContextManager[None]:
        return reaching(f"{doing} {self.place.shown}", self.place.url)

    def _holds_strangers(self, folder: Place) -> bool:
        """Our own half-written files have names that readers pass over."""
        is_visible = any(not name.startswith((".", "_")) for name in self.names(folder))
        return is_visible or any(name.endswith(".json") for name in self.names(folder / "_delta_log"))

    @abstractmethod
    def found(self, folder: Place) -> Found | None:
        """The table in the folder, if some workflow published one there."""

    @abstractmethod
    def commit(self, folder: Place, change: Change) -> None:
        """Write the change in one step."""
