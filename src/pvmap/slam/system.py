"""RGB-D SLAM: smooth odometry for each frame, and corrections that turn it into map poses."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.frame import Frame
from pvmap.geometry.poses import Pose, carried_covariance
from pvmap.geometry.surface import levelling_rotation
from pvmap.geometry.up import LEVELLED, SENSED, SURE, Up, Z, degrees_between
from pvmap.sensors.self_filter import SelfFilter
from pvmap.slam.backend.ground import grounding
from pvmap.slam.backend.loop_closure import LoopCloser
from pvmap.slam.backend.place_recognition import PlaceRecogniser
from pvmap.slam.backend.worker import BackEnd
from pvmap.slam.estimate import PoseEstimate, State
from pvmap.slam.frontend.alignment import Alignment, align
from pvmap.slam.frontend.anchor import Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.motion_model import MotionModel, Prediction
from pvmap.slam.frontend.tracker import ANCHORS_IN_USE, NEW_ANCHOR_VIEW_CHANGE, Tracker, same_place
from pvmap.slam.frontend.view import View
from pvmap.slam.frontend.wheel_odometry import WheelOdometry
from pvmap.slam.segments import Segment, corrections_from

PLACES_TRIED = 3
MAX_TILT_DEGREES = 20  # a lesser one is mended by the surfaces alone
MAX_SLOPE_DEGREES = 50  # against a robot's own odometry, a lesser one is a ramp or stairs
PATIENCE_NS = 500_000_000  # of views with depth that fit no anchor, before one becomes an anchor
PATIENCE_ON_WHEELS_NS = 3_000_000_000


class Slam:
    def __init__(
        self,
        self_filter: SelfFilter | None = None,
        wheels: WheelOdometry | None = None,
        live: bool = False,
    ) -> None:
        """Live, tracking never waits for loop closure. Otherwise, runs are repeatable."""
        self._self_filter, self.wheels = self_filter or SelfFilter(), wheels or WheelOdometry()
        self._back_end = BackEnd(LoopCloser(), live)
        self._atlas, self._places = Atlas(), PlaceRecogniser()
        self._motion = MotionModel(self.wheels)
        self._segments: list[Segment] = []
        self._tracker: Tracker
        self._corrections: Corrections | None = None
        self._unplaced_since_ns: int | None = None
        self._drift = np.zeros((6, 6))  # of odometry, as a motion of the odom frame
        self._stored_up, self._up_odds = Z, 0.0  # the odds that z is up in a new piece
        self._sensed_up: Up | None = None  # in the present frame
        _load_kernels()

    @property
    def counts(self) -> dict[str, int]:
        return {"anchors": len(self._atlas), "loops": self._back_end.closer.loops}

    @property
    def corrections(self) -> Corrections:
        """The same object for as long as there is no news."""
        self._corrections = self._corrections or corrections_from(self._segments, self._atlas)
        return self._corrections

    @property
    def up(self) -> Up:
        """In the odom frame, once a frame has been tracked."""
        piece = self._atlas.pieces[self._segments[-1].anchor]
        is_stored = self._atlas.fixed and piece == 0
        up = Up(self._stored_up, LEVELLED) if is_stored else Up(Z, self._up_odds)
        return up.turned(np.linalg.inv(self._T_map_odom))

    def set_up(self, up: Up) -> None:
        """Takes in what the scene's looks have shown. The map turns; the odom frame stays."""
        closer, segment = self._back_end.closer, self._segments[-1]
        limit_degrees = MAX_TILT_DEGREES if closer.finds_ground else MAX_SLOPE_DEGREES
        is_wrong = degrees_between(up.direction, self.up.direction) > limit_degrees
        if self.up.is_levelled or not (is_wrong or up.odds >= SURE):
            return
        self.finish()
        closer.is_upright, self._up_odds = True, LEVELLED if up.odds >= SURE else self._up_odds
        if is_wrong:
            closer.is_sensed = False
            # Earlier pieces have no other link to up than how the camera is mounted.
            in_camera = up.turned(segment.T_odom_camera.T)
            starts = {int(self._atlas.pieces[each.anchor]): each for each in self._segments}
            for piece, last in starts.items():
                if np.isfinite(self._atlas.weight_of(piece)):
                    T_piece_camera = self._atlas.poses[last.anchor] @ last.T_anchor_camera
                    closer.turn_upright(piece, in_camera.turned(T_piece_camera).direction)
            self._adopt(closer.atlas.copy())

    def remember(self, keyframes: Iterable[tuple[Frame, Pose]], up: np.ndarray = Z) -> None:
        """Before tracking: takes a stored map's views as anchors, to find and build on."""
        self._stored_up = up
        for frame, pose in keyframes:
            _, changes = self._atlas.by_view_change(np.arange(len(self._atlas)), pose)
            if (
                changes.min(initial=np.inf) > NEW_ANCHOR_VIEW_CHANGE
                and (view := View(frame, self._self_filter)).has_depth
            ):
                self._add_fixed_anchor(view, pose)
        self._back_end.closer.atlas = self._atlas.copy()

    def track(self, frame: Frame) -> PoseEstimate | None:
        """None while lost."""
        if atlas := self._back_end.news():
            self._adopt(atlas)
        view, self._sensed_up = View(frame, self._self_filter), frame.up
        if not self._segments:
            return self._begin(view)
        predicted, T_map_odom = self._motion.predict(view.stamp_ns), self._T_map_odom
        guess = T_map_odom @ predicted.pose

        @cache
        def wheels_hold() -> bool:
            return predicted.by_wheels and not self._tracker.rules_out(view, guess)

        def only_looks_alike(found: Alignment) -> bool:
            return not self._motion.could_reach(guess, found.pose) and wheels_hold()

        found = self._tracker.follow(view, guess, T_map_odom @ predicted.last_pose)
        found = None if found and only_looks_alike(found) else found
        if not found and predicted.sigmas is not None:
            found = self._tracker.follow_in_part(view, guess)
        if found and self._motion.is_unsighted and not same_place(found.pose, guess):
            self._jump(self._tracker.reference, view, found.pose, predicted.pose)  # it had slipped
        if found := found or self._relocalise(view, predicted.after_jump, only_looks_alike):
            self._unplaced_since_ns = None
            return self._advance(view, found, predicted, self._tracker.shows_new_ground(found))
        if wheels_hold():
            return self._advance(view, Alignment.blind(guess), predicted, self._has_waited(view))
        # Wheels keep the place while someone blocks the view, so there is no hurry to give it up.
        patience_ns = PATIENCE_ON_WHEELS_NS if predicted.by_wheels else PATIENCE_NS
        move_on = self._has_waited(view, patience_ns)
        return self._start_piece(view, predicted.after_jump) if move_on else None

    def finish(self) -> None:
        """Waits for loop closure, so that `corrections` is final."""
        if self._segments:
            self._adopt(self._back_end.finish())

    @property
    def _T_map_odom(self) -> Pose:
        return self._segments[-1].T_map_odom(self._atlas)

    def _begin(self, view: View) -> PoseEstimate | None:
        if found := self._relocalise(view) or self._carry_on(view):
            return PoseEstimate(
                found.pose, State.TRACKING, True, found.covariance, found.covariance
            )
        return self._start_piece(view) if not self._atlas or self._has_waited(view) else None

    def _carry_on(self, view: View) -> Alignment | None:
        """After a restart on new ground, the wheels say where in the stored map that is."""
        by_wheels, origin = self.wheels.camera_at(view.stamp_ns), self.wheels.T_map_odom
        if by_wheels is None or origin is None or not (self._atlas and view.has_depth):
            return None
        self._add_fixed_anchor(view, pose := origin @ by_wheels)
        self._back_end.closer.atlas = self._atlas.copy()
        self._jump(len(self._atlas) - 1, view, pose, pose)
        return Alignment.blind(pose)

    def _add_fixed_anchor(self, view: View, pose: Pose) -> None:
        near, _ = self._atlas.by_view_change(np.arange(len(self._atlas)), pose)
        self._atlas.add_fixed(Anchor.of(view, earlier=[]), pose, near[:ANCHORS_IN_USE])
        self._places.add(view.features)

    def _has_waited(self, view: View, patience_ns: int = PATIENCE_NS) -> bool:
        if self._unplaced_since_ns is None or not view.has_depth:
            self._unplaced_since_ns = view.stamp_ns
        return abs(view.stamp_ns - self._unplaced_since_ns) >= patience_ns

    def _advance(
        self, view: View, found: Alignment, predicted: Prediction, anchor: bool
    ) -> PoseEstimate:
        pose, sighted = np.linalg.inv(self._T_map_odom) @ found.pose, not found.unseen.any()
        # The segment has just begun if the camera was relocalised; it is ahead if time restarted.
        jumped = view.stamp_ns <= self._segments[-1].stamp_ns
        step_sigmas = self._motion.advance(predicted, pose, sighted)
        best = self._tracker.best_reference(found.pose)
        if anchor and view.has_depth:
            new, edge = self._tracker.new_anchor(view, found, self._motion.take_unsighted_sigmas())
            self._drift += carried_covariance(pose, edge.covariance)
            self._hang_on(self._add(new, edge, view), view, found.pose, pose)
        elif best != self._tracker.reference or jumped:
            self._hang_on(best, view, found.pose, pose)
        drift = carried_covariance(np.linalg.inv(pose), self._drift)
        return PoseEstimate(
            pose,
            State.TRACKING if sighted else State.CARRIED,
            jumped,
            covariance=drift + found.covariance_with(self._motion.unsighted_sigmas),
            step_covariance=found.covariance + found.covariance_with(step_sigmas),
        )

    def _relocalise(
        self,
        view: View,
        T_odom_camera: Pose | None = None,
        is_false: Callable[[Alignment], bool] | None = None,
    ) -> Alignment | None:
        """`is_false` can judge only places in the present piece."""
        for anchor in self._places.resembling(view.features)[:PLACES_TRIED]:
            found = Tracker(self._atlas, anchor).recognise(view)
            if found and not (is_false and self._tracker.is_in_piece(anchor) and is_false(found)):
                self._jump(
                    anchor, view, found.pose, found.pose if T_odom_camera is None else T_odom_camera
                )
                return found
        return None

    def _start_piece(self, view: View, T_odom_camera: Pose | None = None) -> PoseEstimate | None:
        if not view.has_depth:
            return None
        anchor = Anchor.of(view, earlier=[])
        by_wheels = self.wheels.camera_at(view.stamp_ns)
        own_fit = align(anchor.pyramid, view, np.eye(4))
        if own_fit is None and by_wheels is None:
            return None  # too plain to track later frames against
        pose = self.wheels.T_base_camera if by_wheels is None else by_wheels
        self._back_end.closer.finds_ground &= pose is None
        if pose is None:
            views = [(anchor.pyramid[0], np.eye(4))]
            pose = grounding(views, self._expected_up(), is_sensed=bool(self._sensed_up))
            pose[:3, :3] = levelling_rotation(up=pose[2, :3])
        else:
            odds = SENSED if self.wheels.T_base_camera is None else LEVELLED
            self._up_odds = max(self._up_odds, odds)
        T_odom_camera = pose if T_odom_camera is None else T_odom_camera
        self._jump(self._add(anchor, pose, view), view, pose, T_odom_camera)
        own = own_fit.covariance if own_fit else np.zeros((6, 6))
        drift = carried_covariance(np.linalg.inv(T_odom_camera), self._drift)
        return PoseEstimate(T_odom_camera, State.TRACKING, True, drift + own, own)

    def _expected_up(self) -> np.ndarray | None:
        """In the camera's frame: as a sensor tells, or as it was when it was last known."""
        closer = self._back_end.closer
        if self._sensed_up:
            closer.is_upright = closer.is_sensed = True
            self._up_odds = max(self._up_odds, self._sensed_up.odds)
            return self._sensed_up.direction
        if self._segments and (closer.is_upright or self.up.is_levelled):
            closer.is_upright, self._up_odds = True, max(self._up_odds, self.up.odds)
            return self.up.turned(self._segments[-1].T_odom_camera.T).direction
        return None

    def _add(self, anchor: Anchor, origin: Edge | Pose, view: View) -> int:
        self._atlas.add(anchor, origin)
        self._back_end.submit(anchor, origin, view, self._places.resembling(anchor.features))
        self._places.add(anchor.features)
        self._unplaced_since_ns = None
        return len(self._atlas) - 1

    def _jump(self, anchor: int, view: View, T_map_camera: Pose, T_odom_camera: Pose) -> None:
        """Odometry goes on from where it was, and the correction takes the jump (REP 105)."""
        self._hang_on(anchor, view, T_map_camera, T_odom_camera)
        self._motion.restart(view.stamp_ns, T_odom_camera)

    def _hang_on(self, anchor: int, view: View, T_map_camera: Pose, T_odom_camera: Pose) -> None:
        while self._segments and self._segments[-1].stamp_ns >= view.stamp_ns:
            self._segments.pop()
        T_anchor_camera = np.linalg.inv(self._atlas.poses[anchor]) @ T_map_camera
        self._segments.append(Segment(view.stamp_ns, anchor, T_odom_camera, T_anchor_camera))
        self._tracker, self._corrections = Tracker(self._atlas, anchor), None

    def _adopt(self, atlas: Atlas) -> None:
        self._atlas, self._corrections = atlas, None
        self._tracker = Tracker(atlas, self._tracker.reference)


def _load_kernels() -> None:
    """Compiling takes seconds, which the first live frame must not wait for."""
    rgb, depth = np.zeros((120, 160, 3), np.uint8), np.ones((120, 160), np.float32)
    view = View(Frame(0, rgb, depth, Camera(160, 120, 130, 130, 80, 60)), SelfFilter())
    align(Anchor.of(view, earlier=[]).pyramid, view, np.eye(4))
    places = PlaceRecogniser()
    places.add(view.features)
    places.resembling(view.features)
