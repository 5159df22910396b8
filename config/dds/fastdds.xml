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
      <!-- A small send buffer waits for a slow link, whose queue would drop a burst. A large
           receive buffer, as far as net.core.rmem_max allows, holds one for a busy node. -->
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
