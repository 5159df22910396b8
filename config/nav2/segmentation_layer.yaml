# Nav2's semantic segmentation layer on pvmap's masks: keep off rugs if possible, and off people.
# Add segmentation_layer to the local costmap's plugins, before its inflation layer.
"**":
  local_costmap:
    ros__parameters:
      segmentation_layer:
        plugin: semantic_segmentation_layer::SemanticSegmentationLayer
        use_approximate_time_sync: false  # the three messages have the same stamp
        observation_sources: camera
        camera:
          segmentation_topic: /pvmap/labelled/mask
          confidence_topic: /pvmap/labelled/mask/confidence
          pointcloud_topic: /pvmap/labelled/mask/points
          labels_topic: /pvmap/label_info
          max_obstacle_distance: 4.0
          tile_map_decay_time: 10.0  # from a keyframe's stamp, which is old when it is labelled
          class_types: [ground, rugs, people]
          ground:  # clears the others' costs where the floor is seen again
            classes: [floor]
            dominant_priority: true
          rugs:
            classes: [floor mat]
            max_cost: 200
            mark_confidence: 127  # of 255
            samples_to_max_cost: 1
            dominant_priority: true
          people:
            classes: [person]
            max_cost: 254
            mark_confidence: 127
            samples_to_max_cost: 1
            dominant_priority: true
