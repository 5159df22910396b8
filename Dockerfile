# docker build -t pvmap .     See docs/install.md for CUDA, Lyrical and the Kinect V2.
ARG ROS_DISTRO=jazzy

# Empty, unless --build-context libfreenect2=PREFIX gives an installed libfreenect2.
FROM scratch AS libfreenect2

FROM ros:${ROS_DISTRO}-ros-base
SHELL ["/bin/bash", "-c"]
WORKDIR /ws

# After rosdep's keys: what Open3D loads, and what libfreenect2 and its binding need.
COPY ros/pvmap/package.xml src/pvmap/ros/pvmap/
COPY ros/pvmap_interfaces/package.xml src/pvmap/ros/pvmap_interfaces/
RUN apt-get update \
    && rosdep update --rosdistro "$ROS_DISTRO" \
    && rosdep install --from-paths src --ignore-src --default-yes \
    && apt-get install --yes --no-install-recommends \
        libegl1 libgl1 libgomp1 \
        libglfw3 libturbojpeg0-dev libusb-1.0-0-dev libva-drm2 ocl-icd-libopencl1 \
        pkg-config python3-dev \
    && rm -rf /var/lib/apt/lists/*

# cpu, or one of PyTorch's CUDA builds, such as cu130. Those bring their own CUDA libraries.
ARG TORCH=cpu
ENV PATH=/opt/venv/bin:/ws/install/pvmap/lib/pvmap:$PATH PIP_NO_CACHE_DIR=1
COPY requirements.txt constraints.txt src/pvmap/
RUN python3 -m venv --system-site-packages /opt/venv \
    && pip install --constraint src/pvmap/constraints.txt --no-deps torch \
        --index-url "https://download.pytorch.org/whl/$TORCH" \
    && pip install --constraint src/pvmap/constraints.txt --requirement src/pvmap/requirements.txt

COPY --from=libfreenect2 / /usr/local/
RUN if [ -f /usr/local/lib/pkgconfig/freenect2.pc ]; then ldconfig && pip install freenect2; fi

# The demo fetches the trunk's weights and compiles the network, so that a robot starts offline.
ENV HF_HOME=/opt/cache/hub PVMAP_CACHE=/opt/cache/pvmap NUMBA_CACHE_DIR=/opt/cache/numba
COPY . src/pvmap
RUN source "/opt/ros/$ROS_DISTRO/setup.bash" \
    && python -m colcon build \
    && source install/setup.bash \
    && pvmap demo --out /tmp/demo \
    && rm -r /tmp/demo \
    && chmod -R a+rwX /opt/cache

# For any --user. On SIGTERM, ros2 launch would leave without letting the mapper save.
ENV HOME=/tmp USER=pvmap
STOPSIGNAL SIGINT
WORKDIR /maps
ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["bash"]
