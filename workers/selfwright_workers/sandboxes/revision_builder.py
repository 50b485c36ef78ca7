"""Builds a revision, in any sandbox, reusing as much of the existing images as it can."""

import fcntl
import functools
from pathlib import PurePosixPath

from selfwright_workers.jobs import Build, Built, JobFailed
from selfwright_workers.revision import Manager, Package
from selfwright_workers.sandboxes import apt, npm, pip
from selfwright_workers.sandboxes.build_container import (
    BuildContainer,
    ImageStore,
    split_dependencies,
)
from selfwright_workers.sandboxes.cache import Cache, ImageRecord
from selfwright_workers.sandboxes.layout import NPM_HOME, PIP_HOME, SYSTEM_PATH, runner_path
from selfwright_workers.sandboxes.network import public_registries, registries
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.sandboxes.servers import ServerInstaller

MOST_LAYERS = 40  # Docker stops at about 125, of which the Dockerfile needs its share.
_COMMAND_FOLDERS = runner_path(SYSTEM_PATH).split(":")
_DOCKERFILE_SKIPPED = "The changed Dockerfile, whose steps run as root, is built after approval."


class RevisionBuilder:
    def __init__(self, cache: Cache, images: ImageStore, job: Build, progress: Progress) -> None:
        self._cache = cache
        self._images = images
        self._job = job
        self._progress = progress
        self._registries = functools.cache(lambda: registries(cache))
        self._parent = cache.image(job.parent_image) if job.parent_image else None
        self._earlier = self._parent.packages if self._parent else ()
        pinned = {(package.manager, package.name): package for package in self._earlier}
        self._wanted = [
            package if package.version else pinned.get((package.manager, package.name), package)
            for package in {package.key: package for package in job.revision.packages}.values()
        ]
        self.notes: list[str] = []

    def build(self) -> Built:
        with self._cache.lock("building", fcntl.LOCK_SH):
            return self.with_servers(self.image_from(self.closest_image()))

    def image_from(self, base: ImageRecord | None) -> ImageRecord:
        """Without a `base`, it starts from the Dockerfile."""
        image = base or self._foundation()
        if set(image.packages) != set(self._wanted):
            image = self._add_packages(image)
        if image.scripts and self._job.approved:
            image = self._run_scripts(image)
        self._cache.record(image)
        return image

    def is_finished(self, image: ImageRecord) -> bool:
        waits = image.scripts and self._job.approved
        return set(image.packages) == set(self._wanted) and not waits

    def _dockerfile(self) -> tuple[str, list[str]]:
        dockerfile = self._job.revision.files.get("Dockerfile", "")
        if self._parent and self._parent.dockerfile != dockerfile and not self._job.approved:
            self._images.check_new_dockerfile()
            return self._parent.dockerfile, [_DOCKERFILE_SKIPPED]
        return dockerfile, []

    def closest_image(self) -> ImageRecord | None:
        """The image that holds most of what is wanted, and nothing else."""
        dockerfile, _ = self._dockerfile()
        wanted, pins = set(self._wanted), set(self._job.revision.dependencies)

        def fits(image: ImageRecord) -> bool:
            return (
                image.dockerfile == dockerfile
                and wanted.issuperset(image.packages)
                and (image.layers < MOST_LAYERS or len(image.packages) == len(wanted))
                and (image == self._parent or not pins or pins.issuperset(image.dependencies))
            )

        def preference(image: ImageRecord) -> tuple[int, bool, bool]:
            return len(image.packages), image == self._parent, not image.scripts

        fitting = sorted(filter(fits, self._cache.images()), key=preference, reverse=True)
        return next(filter(self._images.exists, fitting), None)

    def _foundation(self) -> ImageRecord:
        # Without the parent's record, we can't tell if the Dockerfile has an unapproved change.
        trusted = self._job.approved or self._job.parent_image is None or self._parent is not None
        return self._images.foundation(self._dockerfile()[0], trusted, self._progress)

    def _add_packages(self, base: ImageRecord) -> ImageRecord:
        scripts = list(base.scripts)
        found: list[Package] = []
        with self._images.build_container(base) as container:
            before = container.list(*_COMMAND_FOLDERS)
            managers: tuple[Manager, ...] = ("apt", "pip", "npm")
            for manager in managers:
                wanted = [p for p in self._wanted if p.manager == manager]
                present = [p for p in (*base.packages, *base.dependencies) if p.manager == manager]
                pins = [p for p in self._job.revision.dependencies if p.manager == manager]
                new = [package.spec for package in wanted if package not in base.packages]
                if not new:
                    found += present
                    continue
                self._progress(f"Fetching {manager} {', '.join(new)}")
                if manager == "apt":
                    pins = self._apt_pins(wanted, pins + present)
                    found += apt.install(container, wanted, pins, present, self._progress)
                elif manager == "pip":
                    pip.create(container, PIP_HOME, see_system=True)
                    before |= {
                        path for path in container.list(f"{PIP_HOME}/bin") if "/python" in path
                    }
                    found += pip.install(container, PIP_HOME, wanted, pins, self._registries())
                else:
                    entries, waiting = npm.install(
                        container, NPM_HOME, wanted, pins, self._registries()
                    )
                    found += [entry.package for entry in entries]
                    scripts += waiting
            packages, dependencies = split_dependencies(self._wanted, found)
            self.notes += [*container.notes, *self._version_notes(packages, dependencies)]
            contents = {
                "packages": packages,
                "dependencies": dependencies,
                "scripts": tuple(scripts),
            }
            return self._save(container, base.model_copy(update=contents), before)

    def _apt_pins(self, wanted: list[Package], others: list[Package]) -> list[Package]:
        """The versions to prefer, if Debian still has them. A new request must match exactly."""
        names = {package.name for package in wanted}
        built = [p for p in wanted if self._job.approved or p in self._earlier or p in others]
        return [p for p in built if p.version] + [p for p in others if p.name not in names]

    def _version_notes(
        self, packages: tuple[Package, ...], dependencies: tuple[Package, ...]
    ) -> list[str]:
        notes = [
            f"Debian no longer serves {asked.name} {asked.version}, so this has {got.version}."
            for asked, got in zip(self._wanted, packages, strict=True)
            if asked.manager == "apt" and asked.version not in (None, got.version)
        ]
        pins = set(self._job.revision.dependencies)
        lost = {pin.key for pin in pins - set(dependencies)}
        if moved := [p.spec for p in dependencies if p.key in lost and p not in pins]:
            more = f" and {len(moved) - 5} more" if len(moved) > 5 else ""
            notes.append(f"Dependencies moved to other versions: {', '.join(moved[:5])}{more}.")
        return notes

    def _run_scripts(self, unscripted: ImageRecord) -> ImageRecord:
        self._progress("Running the install scripts")
        with self._images.build_container(unscripted) as container:
            before = container.list(*_COMMAND_FOLDERS)
            npm.run_scripts(container, NPM_HOME, unscripted.scripts, public_registries(self._cache))
            return self._save(container, unscripted.model_copy(update={"scripts": ()}), before)

    def _save(
        self, container: BuildContainer, image: ImageRecord, commands_before: set[str]
    ) -> ImageRecord:
        commands = image.commands | (container.list(*_COMMAND_FOLDERS) - commands_before)
        self._progress("Saving the image")
        image_id, size = container.save()
        saved = {"id": image_id, "size": size, "layers": image.layers + 1, "commands": commands}
        return image.model_copy(update=saved)

    def with_servers(self, image: ImageRecord) -> Built:
        job, parent = self._job, self._parent
        skipped = self._dockerfile()[1] + [script.description for script in image.scripts]
        if len({server.name for server in job.revision.servers}) < len(job.revision.servers):
            raise JobFailed("Two servers have the same name. Rename one of them.")
        installer = ServerInstaller(
            self._cache,
            self._images,
            image,
            job.approved,
            self._registries,
            self._progress,
            self.notes.append,
        )
        added = max(0, image.size - (parent.size if parent else 0))
        servers = []
        for asked in job.revision.servers:
            server, contents = installer.build(asked)
            servers.append(server)
            if contents:
                skipped += [script.description for script in contents.scripts]
                added += contents.size if server.package != asked.package else 0
            if asked.dependencies and server.dependencies != asked.dependencies:
                self.notes.append(f"The dependencies of the server {server.name} have changed.")
        if servers:
            installer.fetch_sdk()

        versions = {package.key: package for package in image.packages}
        filled = {
            "packages": tuple(versions[package.key] for package in self._wanted),
            "dependencies": image.dependencies,
            "servers": tuple(servers),
        }
        commands = image.commands - (parent.commands if parent else frozenset())
        return Built(
            revision=job.revision.model_copy(update=filled),
            image=image.id,
            added_bytes=added,
            commands=tuple(sorted({PurePosixPath(path).name for path in commands})),
            skipped=tuple(dict.fromkeys(skipped)),
            notes=tuple(self.notes),
        )
