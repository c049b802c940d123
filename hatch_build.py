"""Compiles the model-independent kernels into the wheel, so that a first fit need not."""

import subprocess
import sys
import tempfile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrebuildHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self.folder = tempfile.TemporaryDirectory()
        if version != "editable":  # its sources will change
            command = [sys.executable, "-B", "-m", "fastfit.kernels.prebuild", self.folder.name]
            subprocess.run(command, cwd=self.root, check=True)
            build_data["force_include"][self.folder.name] = "fastfit/prebuilt"

    def finalize(self, version, build_data, artifact_path):
        self.folder.cleanup()
