"""Profiles: one memory budget, which serving and training both keep to."""

import os
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fenlei._util.files import StrPath
from fenlei.errors import InputError

MB = 1_000_000


class Profile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The fields are the keys of a profile's TOML file."""

    memory_mb: Annotated[int, Meta(ge=1, le=10**7)]
    name: str = "custom"
    gpu: bool = True  # the backend "auto" may choose a GPU
    context_mb: Annotated[int, Meta(ge=0)] = 600  # set aside for CUDA and its libraries
    max_batch: Annotated[int, Meta(ge=1, le=4096)] = 256
    contexts: Annotated[int, Meta(ge=1, le=64)] = 1  # threads that run one model at once
    cuda_graphs: bool = False  # replay single texts, on the tensorrt backend
    mixed_precision: bool = True  # when training on a GPU
    compile: bool = False  # torch.compile, when training

    def divided(self, processes: int) -> "Profile":
        """The budget of each of several processes, which each pay for their own CUDA context."""
        if processes == 1:
            return self
        name = f"{self.name}, split between {processes} processes,"
        return msgspec.structs.replace(self, name=name, memory_mb=self.memory_mb // processes)


# Each leaves a little of its device to the display or the operating system.
PROFILES = {
    profile.name: profile
    for profile in (
        Profile(name="edge-4gb", memory_mb=3700),
        Profile(name="edge-3gb", memory_mb=2700),
        Profile(name="cpu-small", memory_mb=900, gpu=False, max_batch=64),
    )
}


def find(profile: StrPath | Profile) -> Profile:
    """A profile by its name, or from a TOML file."""
    if isinstance(profile, Profile):
        return profile
    if isinstance(profile, str) and profile in PROFILES:
        return PROFILES[profile]
    try:
        found = msgspec.toml.decode(Path(profile).read_text("utf-8-sig"), type=Profile)
    except OSError as error:
        raise InputError(
            f"{profile}: {error.strerror}. A profile is {', '.join(PROFILES)} or a TOML file."
        ) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{profile}: is not a profile: {error}.") from error
    return msgspec.structs.replace(found, name=os.fspath(profile))


def on_jetson() -> bool:
    """There the GPU has no memory of its own, so one budget covers it and the CPU."""
    return Path("/etc/nv_tegra_release").exists()
