"""Which of the folders above a data file names its class."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from armsdk.data.folders import FolderContents
from armsdk.data.labels import spelling
from armsdk.support.names import some_of

_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}


class FolderLabels:
    """It is the one that `classes` lists, or else the first below any train and test folders."""

    def __init__(self, listing: FolderContents, classes: Sequence[str] | None) -> None:
        self._root, self._classes = listing.root, set(map(spelling, classes or ()))
        paths = [folder.relative_to(self._root).parts for folder in listing.folders[1:]]
        self._level = int(all(path[0].lower() in _SPLITS for path in paths))
        below = {path[self._level :] for path in paths if len(path) > self._level}
        self.names = sorted({path[0] for path in below})
        inner = Counter(path[1] for path in below if len(path) == 2)
        rivals = [name for name, count in inner.items() if count > (len(self.names) > 1)]
        self.doubt = None
        if len(rivals) > 1 and not {name.lower() for name in rivals} <= _SPLITS:
            self.doubt = (
                f"The classes in {self._root} may be the folders {some_of(self.names)}, "
                f"or those inside them: {some_of(sorted(rivals))}."
            )

    def of(self, file: Path) -> str | None:
        folders = file.parent.relative_to(self._root).parts
        listed = (name for name in folders if spelling(name) in self._classes)
        return next(listed, next(iter(folders[self._level :]), None))
