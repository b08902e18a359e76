#!/usr/bin/env python3
"""How the benchmarks in shell get what they need, in a made-up project that installs nothing."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from comparison.programs import ROOT

PROJECT = """project('made-up')
if dependency('latecomer', method: 'pkg-config', required: false).found()
  custom_target(output: 'program', command: ['touch', '@OUTPUT@'])
endif
"""


class Preparation(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "meson.build").write_text(PROJECT)
        (self.folder / "scripts").mkdir()
        (self.folder / "scripts/install-packages").symlink_to("/bin/true")

    def run_script(self, script: str) -> subprocess.CompletedProcess[str]:
        command = ["bash", "-c", f'source "$0" && root=$PWD && {script}', str(ROOT / "benchmarks/common.sh")]
        variables = {"BUILD_DIR": str(self.folder / "build"), "PKG_CONFIG_PATH": str(self.folder)}
        return subprocess.run(command, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True)

    def test_a_missing_target_is_named_and_is_built_once_its_library_has_come(self) -> None:
        before = self.run_script("build_targets program")
        self.assertEqual(before.returncode, 1)
        self.assertIn("has no program", before.stderr)
        (self.folder / "latecomer.pc").write_text("Name: latecomer\nDescription: none\nVersion: 1\n")
        after = self.run_script("build_targets program")
        self.assertEqual((after.returncode, after.stdout), (0, ""), after.stderr)
        self.assertTrue((self.folder / "build/program").exists())

    def test_a_program_that_could_not_be_installed_is_named(self) -> None:
        run = self.run_script("require benchmarks sh absent-program; echo went on")
        self.assertEqual((run.returncode, run.stdout), (2, ""))
        self.assertIn("needs the program absent-program", run.stderr)

    def test_all_parts_run_unless_some_are_named(self) -> None:
        for arguments, status, chosen in ("", 0, "one two\n"), ("two", 0, "two\n"), ("two three", 2, ""):
            run = self.run_script(f"choose 'one two' {arguments}; echo $chosen")
            self.assertEqual((run.returncode, run.stdout), (status, chosen))


if __name__ == "__main__":
    unittest.main()
