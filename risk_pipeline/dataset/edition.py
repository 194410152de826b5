"""The inputs that a run has accepted, as the workflow file reads them and as each version that scores does."""

from pydantic import BaseModel

from risk_pipeline.inputs.manifest import Manifest
from risk_pipeline.store.folder import Store, read_record


class Edition(BaseModel):
    file: Manifest = Manifest()
    versions: dict[int, Manifest] = {}  # only those that read the inputs otherwise than the file does
    project: str = "../../.."  # the way from the store to its project, since several may share a folder of stores
    code: str = ""  # a digest of the code that read them
    read_at: str | None = None  # in UTC; no row is later than this, whatever it says
    first_month: str = ""  # the earliest that `months` has ever named
    retention: str | None = None
    kept_from: str | None = None  # the first month that retention leaves
    deliveries: list[tuple[str, str]] = []  # lately: when newer rows came, and the newest of them

    @property
    def manifests(self) -> list[Manifest]:
        return [self.file, *self.versions.values()]

    @classmethod
    def read(cls, store: Store, name: str = "manifest") -> "Edition":
        record = read_record(store / "sources" / f"{name}.json")
        return cls.model_validate(record | {"file": record})

    def write(self, store: Store, name: str = "manifest") -> None:
        record = self.model_dump(mode="json")
        store.write_record(store / "sources" / f"{name}.json", record.pop("file") | record)
