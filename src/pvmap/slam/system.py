"""RGB-D SLAM: smooth odometry for each frame, and corrections that turn it into map poses."""

import numpy as np

from pvmap.common.meter import BARE
from pvmap.errors import InputError
from pvmap.geometry.corrections import Corrections
from pvmap.geometry.frame import Frame
from pvmap.geometry.pose_graph import KnownMap
from pvmap.geometry.poses import T_BODY_OPTICAL, Pose, transform_covariance
from pvmap.geometry.up import Up
from pvmap.sensors.self_filter import SelfFilter
from pvmap.slam.backend.place_recognition import PlaceRecogniser
from pvmap.slam.backend.worker import BackEnd
from pvmap.slam.estimate import PoseEstimate, State
from pvmap.slam.frontend.alignment import Alignment, align
from pvmap.slam.frontend.anchor import BLANK, Anchor
from pvmap.slam.frontend.atlas import Atlas, Edge
from pvmap.slam.frontend.initial_pose import InitialPose
from pvmap.slam.frontend.motion_model import USUAL_SLIP_M, MotionModel, Prediction
from pvmap.slam.frontend.movers import Movers
from pvmap.slam.frontend.tracker import CLEAR_AGREEMENT, Tracker, same_place
from pvmap.slam.frontend.view import View
from pvmap.slam.frontend.wheel_odometry import WheelOdometry
from pvmap.slam.history import History
from pvmap.slam.levelling import Leveller
from pvmap.slam.relocaliser import Relocaliser, is_proven
from pvmap.slam.rest import Rest

TIMEOUT_NS = 500_000_000  # how long views may fit no anchor before one becomes an anchor
TIMEOUT_ON_WHEELS_NS = 3_000_000_000  # longer, as wheels keep the pose while the view is blocked
AFTER_RESTART = 0.05**2 * np.eye(6)  # the covariance of a pose that the wheels have kept


class Slam:
    """Keyframe-based RGB-D SLAM with relocalisation, loop closure and optional wheel odometry.

    With `live`, tracking never waits for loop closure. Without it, runs are repeatable.
    """

    def __init__(
        self,
        self_filter: SelfFilter | None = None,
        wheels: WheelOdometry | None = None,
        live: bool = False,
    ) -> None:
        self.movers, self.wheels = Movers(self_filter or SelfFilter()), wheels or WheelOdometry()
        self._back_end = BackEnd(live)
        self._history, self._relocaliser, self._rest = History(), Relocaliser(), Rest()
        self._motion, self._leveller = MotionModel(self.wheels), Leveller(self._back_end)
        self._tracker: Tracker
        self._initial_pose: InitialPose | None = None
        self._last_ns, self._bare, self._only_localises = 0, 0, False
        self._doubted_since_ns: int | None = None
        self._unaligned_since_ns: int | None = None
        self._drift = np.zeros((6, 6))  # the covariance of odometry, as a motion of the odom frame
        load_kernels()

    def track(self, frame: Frame) -> PoseEstimate | None:
        """Returns the camera's pose at this frame, or None while the camera is lost."""
        # Adopt the loop closures that the back end has finished.
        if atlas := self._back_end.poll():
            self._adopt(atlas)
        by_wheels = self.wheels.camera_at(frame.stamp_ns)
        is_calm = not (self._initial_pose or self.movers.is_puzzled)
        if is_calm and (estimate := self._rest.estimate(frame, by_wheels)):
            return estimate
        self._rest.add(frame, by_wheels, estimate := self._track(self.movers.view(frame)))
        return estimate

    def finish(self) -> None:
        """Waits for loop closure, so that `corrections` is final."""
        if self._history.segments:
            self._adopt(self._back_end.finish())

    def remember(self, known: KnownMap) -> None:
        """Takes a stored map's pose graph for its own. Call it before the first `track`."""
        self._leveller.stored_up, self._only_localises = known.up, known.is_frozen
        self._history = History(Atlas.of(known), known.graph)
        self._back_end.closer.remember(self._atlas.copy(), known)
        for anchor in self._atlas.anchors:
            self._relocaliser.places.add(anchor.features)

    def set_initial_pose(self, T_map_base: Pose) -> None:
        """Says roughly where in the map the next frame is. Geometry still has to confirm it.

        Without a mount, the base is a level frame at the camera, with x forward.
        """
        mount = T_BODY_OPTICAL if self.wheels.T_base_camera is None else self.wheels.T_base_camera
        initial = InitialPose(T_map_base @ mount, self._leveller.stored_up)
        is_tracked = self._history.segments and self._unaligned_since_ns is None
        is_in_map = is_tracked and self._atlas.pieces[self._tracker.reference] == 0
        if not self._atlas:
            raise InputError("An initial pose is a place in a stored map, and there is none.")
        if not (is_in_map and initial.allows(self._history.T_map_odom @ self._motion.last_pose)):
            self._initial_pose = initial

    def set_up(self, up: Up) -> None:
        """Levels the map by an up direction in the odom frame. The odom frame does not move."""
        if atlas := self._leveller.correct(up, self._atlas, self._history.segments):
            self._adopt(atlas)

    @property
    def up(self) -> Up:
        """The up direction in the odom frame. It exists once a frame has been tracked."""
        return self._leveller.up(self._atlas, self._history.segments.last)

    @property
    def corrections(self) -> Corrections:
        """The corrections from odom to map. It stays the same object until they change."""
        return self._history.corrections

    @property
    def latest_corrections(self) -> Corrections:
        """The corrections of the last few seconds, and the pose graph: all that a mapper needs."""
        return self._history.latest_corrections

    @property
    def counts(self) -> dict[str, int]:
        counts = {"anchors": len(self._atlas), "loops": self._back_end.closer.loops}
        return counts | ({BARE: self._bare} if self._bare else {})

    @property
    def _atlas(self) -> Atlas:
        return self._history.atlas

    def _track(self, view: View) -> PoseEstimate | None:
        gap_ns, self._last_ns = view.stamp_ns - self._last_ns, view.stamp_ns
        if self._initial_pose:
            estimate = self._start_at(view, self._initial_pose)
            self._initial_pose = None if estimate else self._initial_pose
            return estimate
        if not self._history.segments:
            return self._initialise(view)

        # Predict the pose, from the wheels or at constant velocity.
        predicted = self._motion.predict(view.stamp_ns)

        # Align the view to the local map, or relocalise it. After a wide step, that comes first.
        steps = self._align_locally, self._relocalise
        first, second = reversed(steps) if predicted.is_stale else steps
        if found := first(view, predicted) or second(view, predicted):
            self._unaligned_since_ns = None
            self._watch_movers(found.pose)
            needs_anchor = self._tracker.needs_anchor(view, found)
            if self._is_still_doubted(view, found.pose, needs_anchor) and needs_anchor:
                return self._leave_map(view, found.pose)
            return self._advance(view, found, predicted, needs_anchor)

        # Dead-reckon on the wheels, unless the view contradicts them.
        guess = self._history.T_map_odom @ predicted.pose
        if predicted.by_wheels and not self._tracker.rules_out(view, guess):
            found = Alignment.unobserved(guess)
            return self._advance(view, found, predicted, add_anchor=self._timed_out(view))

        # The camera is lost. If it stays lost, start a new piece of the map.
        timeout_ns = TIMEOUT_ON_WHEELS_NS if predicted.by_wheels else TIMEOUT_NS
        if self._timed_out(view, timeout_ns) or gap_ns >= timeout_ns:
            return self._start_piece(view, predicted.after_jump)
        return None

    def _initialise(self, view: View) -> PoseEstimate | None:
        """Finds the first pose: in the stored map if there is one, or else in a new piece."""
        if found := self._relocalise(view) or self._resume_on_wheels(view):
            pose, covariance = found.pose, found.covariance
            return PoseEstimate(pose, State.TRACKING, True, covariance, covariance)
        return self._start_piece(view) if not self._atlas or self._timed_out(view) else None

    def _resume_on_wheels(self, view: View) -> Alignment | None:
        """Places the camera in the stored map by its wheels, after a restart at a new place."""
        by_wheels, origin = self.wheels.camera_at(view.stamp_ns), self.wheels.T_map_odom
        if by_wheels is None or origin is None or not (self._atlas and view.has_depth):
            return None
        atlas, pose = self._atlas, origin @ by_wheels
        nearest = atlas.by_view_change(pose, np.flatnonzero(atlas.pieces == 0))[0][0]
        edge = Edge(nearest, len(atlas), np.linalg.inv(atlas.poses[nearest]) @ pose, AFTER_RESTART)
        self._jump(self._add_anchor(Anchor.of(view), edge, view), view, pose, pose)
        return Alignment.unobserved(pose)

    def _align_locally(self, view: View, predicted: Prediction) -> Alignment | None:
        """Aligns the view to the anchors near the prediction, in the directions that it can."""
        guess, last = (
            self._history.T_map_odom @ predicted.pose,
            self._history.T_map_odom @ predicted.last_pose,
        )
        found = self._tracker.track(view, guess, last)
        if found and predicted.is_stale and found.agreement < CLEAR_AGREEMENT:
            return None  # from so poor a guess, a wrong pose can fit quite well
        if not found or self._is_aliased(view, found, predicted):
            found = None if predicted.sigmas is None else self._tracker.track_partly(view, guess)
        if found and predicted.by_wheels:
            is_usual = self._motion.could_reach(guess, found.pose, USUAL_SLIP_M)
            found = found if is_usual else self._tracker.without_slide(view, guess, found)
        if found and self._motion.is_dead_reckoning and not same_place(found.pose, guess):
            self._jump(self._tracker.reference, view, found.pose, predicted.pose)  # it had drifted
        return found

    def _relocalise(self, view: View, predicted: Prediction | None = None) -> Alignment | None:
        """Finds the view among all anchors, and jumps there unless a wide step explains it.

        The prediction can veto a fit only in the present piece, since pieces share no frame.
        """
        last = (
            (self._tracker, self._history.T_map_odom @ predicted.last_pose) if predicted else None
        )
        for anchor, found, is_doubtful in self._relocaliser.fits(view, self._atlas, last):
            if is_doubtful and not self._only_localises:
                break
            prior = predicted if predicted and self._tracker.is_in_piece(anchor) else None
            if prior and self._is_aliased(view, found, prior):
                continue
            is_local = prior is not None and self._tracker.is_local(anchor)
            if not is_local:
                self._doubted_since_ns = view.stamp_ns if is_doubtful else None
            if not (prior and prior.is_stale and is_local):
                T_odom_camera = predicted.after_jump if predicted else found.pose
                self._jump(anchor, view, found.pose, T_odom_camera)
            return found
        return None

    def _start_at(self, view: View, initial: InitialPose) -> PoseEstimate | None:
        """Finds the view near an initial pose, or starts a piece that may join only there."""
        predicted = self._motion.predict(view.stamp_ns) if self._history.segments else None
        T_odom_camera = predicted.after_jump if predicted else None
        if fit := next(self._relocaliser.fits_near(view, self._atlas, initial), None):
            anchor, found, self._doubted_since_ns = fit.anchor, fit.found, None
            pose = found.pose if T_odom_camera is None else T_odom_camera
            self._jump(anchor, view, found.pose, pose)
            return PoseEstimate(pose, State.TRACKING, True, found.covariance, found.covariance)
        return self._start_piece(view, T_odom_camera, initial)

    def _is_aliased(self, view: View, found: Alignment, predicted: Prediction) -> bool:
        """Says whether a fit is to a place that only looks the same (perceptual aliasing).

        It is, if the wheels cannot have got there and the view does not contradict them.
        """
        guess = self._history.T_map_odom @ predicted.pose
        is_too_far = predicted.by_wheels and not self._motion.could_reach(guess, found.pose)
        return is_too_far and not self._tracker.rules_out(view, guess)

    def _is_still_doubted(self, view: View, pose: Pose, needs_anchor: bool) -> bool:
        """Says whether the pose rests on a doubtful fit, which each new outlook may prove."""
        if self._doubted_since_ns is None:
            return False
        is_new = needs_anchor or self._tracker.best_reference(pose) != self._tracker.reference
        if is_new and is_proven(view, self._atlas, self._tracker.near(pose)[0], pose):
            self._doubted_since_ns = None
        return self._doubted_since_ns not in (None, view.stamp_ns)

    def _leave_map(self, view: View, pose: Pose) -> PoseEstimate | None:
        """Takes back the doubtful poses, and puts them in a piece that has yet to join."""
        since_ns, in_odom = self._doubted_since_ns, np.linalg.inv(self._history.T_map_odom) @ pose
        if (estimate := self._start_piece(view, in_odom)) and since_ns is not None:
            self._history.segments.extend_last_back(since_ns)
        return estimate

    def _watch_movers(self, pose: Pose) -> None:
        """Takes newly found movers out of the nearby anchors, and looks for more."""
        anchors = self._tracker.anchors_near(pose)
        if self.movers.has_news:
            self._back_end.settle()
            self.movers.remove_from(anchors)
            self._tracker = Tracker(self._atlas, self._tracker.reference)
        self.movers.watch(anchors)

    def _timed_out(self, view: View, timeout_ns: int = TIMEOUT_NS) -> bool:
        """Runs the timer of views that have depth but fit no anchor, and says if it has run out."""
        if self._unaligned_since_ns is None or not view.has_depth:
            self._unaligned_since_ns = view.stamp_ns
        return abs(view.stamp_ns - self._unaligned_since_ns) >= timeout_ns

    def _advance(
        self, view: View, found: Alignment, predicted: Prediction, add_anchor: bool
    ) -> PoseEstimate:
        """Moves odometry on to the found pose, and updates the reference anchor."""
        pose, observable = (
            np.linalg.inv(self._history.T_map_odom) @ found.pose,
            not found.degenerate.any(),
        )
        # The segment has just begun if the camera was relocalised; it is ahead if time restarted.
        jumped = view.stamp_ns <= self._history.segments.last.stamp_ns
        step_sigmas = self._motion.advance(predicted, pose, observable)
        best = self._tracker.best_reference(found.pose)
        if add_anchor and view.has_depth:
            new, edge = self._tracker.new_anchor(view, found, self._motion.take_unobserved_sigmas())
            self._drift += transform_covariance(pose, edge.covariance)
            self._start_segment(self._add_anchor(new, edge, view), view, found.pose, pose)
        elif best != self._tracker.reference or jumped:
            self._start_segment(best, view, found.pose, pose)
        drift = transform_covariance(np.linalg.inv(pose), self._drift)
        total = drift + found.covariance_with(self._motion.unobserved_sigmas)
        step = found.covariance + found.covariance_with(step_sigmas)
        state = State.TRACKING if observable else State.CARRIED
        return PoseEstimate(pose, state, jumped, total, step)

    def _start_piece(
        self, view: View, T_odom_camera: Pose | None = None, initial: InitialPose | None = None
    ) -> PoseEstimate | None:
        """Makes the view the first anchor of a piece that has a level frame of its own."""
        if not view.has_depth:
            return None
        anchor, by_wheels = Anchor.of(view), self.wheels.camera_at(view.stamp_ns)
        own_fit = align(anchor.pyramid, view, np.eye(4))
        if own_fit is None and by_wheels is None:
            return None  # too plain to track later frames against
        pose = self.wheels.T_base_camera if by_wheels is None else by_wheels
        if pose is None:
            pose = self._leveller.first_pose(anchor, view.up, self._atlas, self._history.segments)
        else:
            self._leveller.trust_robot(has_mount=self.wheels.T_base_camera is not None)
        T_odom_camera = pose if T_odom_camera is None else T_odom_camera
        self._jump(self._add_anchor(anchor, pose, view, initial), view, pose, T_odom_camera)
        self._doubted_since_ns = None
        own = own_fit.covariance if own_fit else np.zeros((6, 6))
        drift = transform_covariance(np.linalg.inv(T_odom_camera), self._drift)
        return PoseEstimate(T_odom_camera, State.TRACKING, True, drift + own, own)

    def _add_anchor(
        self, anchor: Anchor, origin: Edge | Pose, view: View, initial: InitialPose | None = None
    ) -> int:
        """Adds an anchor to the atlas and the back end, and returns its index."""
        self._bare += anchor.is_bare
        similar = self._relocaliser.places.query(anchor.features)
        self._back_end.submit(anchor, origin, view, similar, initial)
        self._relocaliser.places.add(anchor.features)
        self._unaligned_since_ns = None
        return self._history.add_anchor(anchor, origin)

    def _jump(self, anchor: int, view: View, T_map_camera: Pose, T_odom_camera: Pose) -> None:
        """Moves the camera in the map only: the correction takes the jump, not odom (REP 105)."""
        self._start_segment(anchor, view, T_map_camera, T_odom_camera, is_jump=True)
        self._motion.restart(view.stamp_ns, T_odom_camera)

    def _start_segment(
        self, anchor: int, view: View, in_map: Pose, in_odom: Pose, is_jump: bool = False
    ) -> None:
        """Makes an anchor the reference from this view on, given the camera's pose."""
        self._history.start_segment(view.stamp_ns, anchor, in_map, in_odom, is_jump)
        self._tracker = Tracker(self._atlas, anchor)

    def _adopt(self, atlas: Atlas) -> None:
        """Replaces the atlas by one that the back end has optimised."""
        self._history.adopt(atlas)
        self._tracker = Tracker(atlas, self._tracker.reference)


def load_kernels() -> None:
    """Compiles the Numba kernels, which takes seconds that the first live frame cannot spare."""
    rgb = BLANK.rgb.copy()
    rgb[40:80, 40:80] = 255  # without corners, no feature would be described
    view = View(Frame(0, rgb, BLANK.depth + 1, BLANK.camera), SelfFilter())
    align(Anchor.of(view).pyramid, view, np.eye(4))
    places = PlaceRecogniser()
    places.add(view.features)
    places.query(view.features)
