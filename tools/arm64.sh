# shellcheck shell=bash disable=SC2154
# The library for apps, built for aarch64 as the NDK builds it: with CMake, Clang and libc++. It needs
# common.sh. Debian's arm64 packages are only unpacked, and the system's own lists stay as they are.

arm64=$cache/arm64
sysroot=$arm64/root

arm64_apt() {
  apt-get -qq -o Dir::State="$arm64/apt" -o Dir::State::status="$arm64/apt/status" \
    -o Dir::Cache="$arm64/apt" -o Dir::Etc::SourceList=/dev/null \
    -o Dir::Etc::SourceParts="$arm64/apt/sources" -o APT::Sandbox::User=root \
    -o APT::Architecture=arm64 -o APT::Architectures=arm64 "$@" >&2
}

# Fills $sysroot with what tools/requirements/arm64.txt lists, and $arm64/sources with the two
# libraries that Debian has only as built for libstdc++.
use_sysroot() {
  local requirements=$root/tools/requirements/arm64.txt packages package mirror
  cmp -s "$requirements" "$arm64/installed.txt" && return
  rm -rf "$arm64"
  mkdir -p "$sysroot" "$arm64"/{sources,apt/{sources,lists/partial,archives/partial}}
  touch "$arm64/apt/status"
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
  printf '%s\n' "Types: deb deb-src" "URIs: $mirror" "Suites: bookworm bookworm-backports" \
    "Components: main" "Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg" \
    >"$arm64/apt/sources/debian.sources"
  mapfile -t packages <"$requirements"
  arm64_apt update
  arm64_apt install --download-only --no-install-recommends --target-release bookworm-backports \
    "${packages[@]}"
  for package in "$arm64"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
  # An absolute link would lead out of the folder.
  find "$sysroot" -lname '/*' -printf "$sysroot%l\0%p\0" | xargs -0 -n2 ln -sfn
  for package in abseil protobuf; do
    mkdir "$arm64/sources/$package"
    (cd "$arm64/apt" && arm64_apt source --download-only "$package/bookworm")
    tar -C "$arm64/sources/$package" --strip-components=1 -xf "$arm64/apt/$package"_*.orig.tar.gz
  done
  rm -r "$arm64/apt"
  cp "$requirements" "$arm64/installed.txt"
}

# Builds libkiln.so and kiln.aar in $app.
build_app_library() {
  install_packages clang-19 cmake default-jdk-headless lld-19 llvm-19 ninja-build qemu-user
  use_sysroot
  app=$arm64/build-$(cksum <<<"$root" | cut -d' ' -f1)
  export KILN_SYSROOT=$sysroot
  if ! {
    cmake -G Ninja -S "$root/deploy/android" -B "$app" --toolchain "$root/tools/arm64.cmake" \
      -DKILN_ABSEIL="$arm64/sources/abseil" -DKILN_PROTOBUF="$arm64/sources/protobuf" &&
      cmake --build "$app" --parallel "$(nproc)" -- -k 0
  } >"$arm64/build.log" 2>&1; then
    fail "$(cat "$arm64/build.log")"
  fi
}
