<?xml version="1.0" encoding="UTF-8"?>
<!-- As fastdds.xml, with less shared memory, for the nodes that send keyframes at most. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>pvmap_shm</transport_id>
        <type>SHM</type>
        <segment_size>8388608</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>pvmap_udp</transport_id>
        <type>UDPv4</type>
        <sendBufferSize>65536</sendBufferSize>
        <receiveBufferSize>4194304</receiveBufferSize>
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
