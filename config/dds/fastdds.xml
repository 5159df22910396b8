<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS for images. The launch files load it; so must a driver that publishes best effort. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <!-- The default segment, 512 kB, is smaller than one image. -->
      <transport_descriptor>
        <transport_id>pvmap_shm</transport_id>
        <type>SHM</type>
        <segment_size>33554432</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>pvmap_udp</transport_id>
        <type>UDPv4</type>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="pvmap" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>pvmap_shm</transport_id>
          <transport_id>pvmap_udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
