<!-- A behaviour tree that drives to the goal, and only then turns to face the thing. With one goal
     checker, a robot at the edge of its tolerance can turn between path and goal for ever. -->
<root BTCPP_format="4" main_tree_to_execute="DriveAndFace">
  <BehaviorTree ID="DriveAndFace">
    <RecoveryNode number_of_retries="3">
      <Sequence>
        <PipelineSequence>
          <RateController hz="1.0">
            <ComputePathToPose goal="{goal}" path="{path}" planner_id="GridBased"/>
          </RateController>
          <FollowPath path="{path}" controller_id="FollowPath" goal_checker_id="position"/>
        </PipelineSequence>
        <ComputePathToPose goal="{goal}" path="{path}" planner_id="GridBased"/>
        <FollowPath path="{path}" controller_id="FollowPath" goal_checker_id="heading"/>
      </Sequence>
      <RoundRobin>
        <Wait wait_duration="2.0"/>
        <BackUp backup_dist="0.15" backup_speed="0.1"/>
        <Spin spin_dist="1.57"/>
      </RoundRobin>
    </RecoveryNode>
  </BehaviorTree>
</root>
