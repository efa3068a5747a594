"""Reads a folder into memory, and puts it back."""

import os
import shutil
import stat


def read(root, inside=""):
    """By path, parents first: the mode, and a file's bytes or a link's target."""
    found = {}
    for entry in os.scandir(os.path.join(root, inside)):
        path, mode = inside + entry.name, entry.stat(follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode):
            found[path] = (mode, None)
            found.update(read(root, path + "/"))
        elif stat.S_ISLNK(mode):
            found[path] = (mode, os.readlink(entry))
        else:
            with open(entry, "rb", buffering=0) as file:
                found[path] = (mode, file.read())
    return found


def restore(root, wanted):
    """What is already right stays, so that the site's config does not look edited."""
    now = read(root)
    for path, entry in reversed(now.items()):
        if wanted.get(path) != entry:
            remove = shutil.rmtree if stat.S_ISDIR(entry[0]) else os.unlink
            remove(root / path)
    for path, (mode, content) in wanted.items():
        if os.path.lexists(place := os.path.join(root, path)):
            continue
        if stat.S_ISLNK(mode):
            os.symlink(content, place)
            continue
        if stat.S_ISDIR(mode):
            os.mkdir(place)
        else:
            with open(place, "wb") as file:
                file.write(content)
        os.chmod(place, stat.S_IMODE(mode))
