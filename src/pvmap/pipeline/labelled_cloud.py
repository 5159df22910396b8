"""Labels a point cloud file with one network or both, and makes a map of it."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pvmap.common.progress import Progress
from pvmap.errors import InputError, errors_from
from pvmap.networks.cloud_up.choice import name_of_unit
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.networks.spherical.cubes import CloudError, ScaleError
from pvmap.networks.spherical.labeller import CloudLabeller, Labelling
from pvmap.pipeline.cloud_file import CloudFile
from pvmap.pipeline.cloud_views.cloud_map import write_map
from pvmap.pipeline.cloud_views.discs import Discs
from pvmap.pipeline.cloud_views.labelling import with_views
from pvmap.pipeline.cloud_views.survey import Survey, scale_of, seems_indoors

FINE_CUBE_M = 0.02  # of the discs that pictures are rendered from
MAX_DISC_M = 0.06  # the median radius beyond which pictures are too blurred to help
MAX_SCALE = 12  # beyond it, views would reach further than a keyframe can
SPECK_CUBES, SPECK_POINTS = 8, 1000  # so many points in so few cubes have the wrong unit


@dataclass
class CloudJob:
    """Labels cloud files, and says what it does."""

    labeller: CloudLabeller
    load_segmenter: Callable[[], Segmenter]
    views: bool | None  # whether the segmenter looks at rendered views; None where that helps
    maps: bool | None  # whether a cloud gets a map; None if it is indoors
    progress: Progress
    say: Callable[[str], None]

    def run(self, cloud: CloudFile, target: Path, map_folder: Path) -> None:
        """Writes the labelled points to `target`, and then their map."""
        labelling, survey, discs = self._labelled(cloud), None, None
        is_indoors = self.views or seems_indoors(labelling)
        scale = scale_of(labelling, is_indoors)
        wants_views = self.views is not False and self._may_look(labelling, is_indoors)
        wants_map = is_indoors if self.maps is None else self.maps
        if (wants_views or wants_map) and scale <= MAX_SCALE:
            survey = Survey.of(labelling, scale, self.progress)
            discs = survey.discs
            if labelling.cubes.has_colour and is_indoors:
                discs = Discs.of(cloud.cubes(scale * FINE_CUBE_M), survey.origin_m)
            if wants_views and (segmenter := self._segmenter_for(survey)):
                labelling = with_views(labelling, survey, discs, segmenter, self.progress)
                self.say(f"Also looked at {len(survey.viewpoints.photographs):,} rendered views")
        cloud.write_labelled(target, labelling)
        self.say(f"Wrote {labelling.cubes.points_read:,} points to {target}")
        if wants_map and survey and discs:
            if self._write_map(map_folder, cloud, labelling, survey, discs):
                return
            self.say("Made no map to query: the cloud's points form no surface.")
        elif wants_map:
            self.say("Made no map to query: the model's cells are too large for one.")
        elif self.maps is None:
            self.say("Made no map to query, as the cloud seems to be outdoors. --map makes one.")
        if map_folder.exists():
            self.say(f"The map in {map_folder} is from an earlier run, and is left as it was.")

    def _labelled(self, cloud: CloudFile) -> Labelling:
        with errors_from(cloud.path, CloudError):
            try:
                cubes = cloud.cubes(self.labeller.config.cube_m)
                if len(cubes) <= SPECK_CUBES and cubes.points_read >= SPECK_POINTS:
                    raise ScaleError("The whole cloud is a speck, too small to show any shape.")
                return self.labeller.label_cubes(cubes, self.progress)
            except ScaleError as error:
                unit = name_of_unit(cloud.convention.unit_m)
                raise CloudError(f"{error} It was read in {unit}; --unit names another.") from error

    def _may_look(self, labelling: Labelling, is_indoors: bool) -> bool:
        if not labelling.cubes.has_colour:
            self.say("The cloud has no colour, so it is labelled by its shape alone.")
        elif not is_indoors:
            self.say("The cloud seems to be outdoors, so no views label it. --views changes that.")
        return labelling.cubes.has_colour and is_indoors

    def _segmenter_for(self, survey: Survey) -> Segmenter | None:
        if not self.views and np.median(survey.discs.radii_m) > MAX_DISC_M:
            self.say("The cloud is too sparse for views to label it. --views changes that.")
            return None
        return self._segmenter if survey.viewpoints.photographs else None

    @cached_property
    def _segmenter(self) -> Segmenter | None:
        """None without its download, which stops the work only if views were asked for."""
        try:
            return self.load_segmenter()
        except InputError as error:
            if self.views:
                raise
            self.say(f"Labelling without views, which is less accurate. {error}")
            return None

    def _write_map(
        self, folder: Path, cloud: CloudFile, labelling: Labelling, survey: Survey, discs: Discs
    ) -> bool:
        """Returns whether there was a surface to make a map of."""
        T_map_cloud = np.eye(4)
        T_map_cloud[:3] = np.column_stack([cloud.matrix, 0 - survey.origin_m])
        report = {"input": str(cloud.path), "T_map_cloud": T_map_cloud.tolist()}
        if (count := write_map(folder, labelling, survey, discs, report, self.progress)) is None:
            return False
        self.say(
            f"Wrote a map with {count:,} objects. To list them: "
            f"pvmap query {shlex.quote(str(folder))}"
        )
        if not np.allclose(T_map_cloud, np.eye(4)):
            self.say(
                "The map has other coordinates than the cloud: metres, with z up, near the origin. "
                "T_map_cloud in its report.json converts to them."
            )
        return True
