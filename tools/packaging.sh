# shellcheck shell=bash disable=SC2154
# How ./dev installs and packages Kiln. It needs common.sh, which sets $root, $cache and $venv.

version=$(sed -n 's/.*kVersion\[\] = "\(.*\)";/\1/p' "$root/plan_format/plan/version.h")
libraries=(executor/api/libkiln_executor.so.1 client/api/libkiln_client.so.1)

# Copies files of deploy/package into the folder $1, with their @VARIABLES@ filled in.
fill_templates() {
  local name
  mkdir -p "$1"
  for name in "${@:2}"; do
    sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
      -e "s/@MACHINE@/$(uname -m)/; s/@DEPENDS@/${depends:-}/" \
      "$root/deploy/package/$name" >"$1/$name"
  done
}

install_into() {
  local library targets=()
  install_packages patchelf
  build_programs --config=static
  install -D --strip -t "$1/bin" "${programs[@]/#/$root/bazel-bin/}"

  # Debian's static Abseil and Protobuf cannot be linked into a shared library.
  for library in "${libraries[@]}"; do targets+=("//${library%/*}:${library##*/}"); done
  run_bazel build --show_result=0 "${targets[@]}"
  install -D --strip -m 644 -t "$1/lib" "${libraries[@]/#/$root/bazel-bin/}"
  for library in "${libraries[@]##*/}"; do
    # shellcheck disable=SC2016
    patchelf --set-rpath '$ORIGIN' "$1/lib/$library"
    ln -sf "$library" "$1/lib/${library%.1}"
  done
  install -D -m 644 -t "$1/include/kiln" "$root"/{executor,client}/api/include/kiln/*
  fill_templates "$1/lib/pkgconfig" kiln-executor.pc kiln-client.pc
  fill_templates "$1/lib/cmake/Kiln" KilnConfig.cmake KilnConfigVersion.cmake
}

# Packs the tree $1, whose usr/ is installed, into the folder $2.
make_deb() {
  local depends
  # dpkg-shlibdeps insists on a source package around it.
  mkdir "$1/debian" "$1/DEBIAN" && touch "$1/debian/control"
  touch "$1/DEBIAN/shlibs"
  depends=$(cd "$1" && dpkg-shlibdeps -O --warnings=0 "$1"/usr/bin/* "$1"/usr/lib/*.so.1)
  depends=${depends#*Depends=}
  rm -r "$1/debian" "$1/DEBIAN/shlibs"
  fill_templates "$1/DEBIAN" control
  echo "activate-noawait ldconfig" >"$1/DEBIAN/triggers"
  chmod -R u=rwX,go=rX "$1"
  dpkg-deb --root-owner-group -Zzstd --build "$1" "$2" >/dev/null
}

# Packs the libraries of the prefix $1 into the folder $2, along with all that they need.
make_wheel() {
  local tree=$1/wheel
  use_venv package
  install -D -m 644 -t "$tree/kiln" "$root"/client/python/kiln/{*.py,py.typed} "$1"/lib/*.so.1
  # kiln.load compiles a model's file with it.
  install -t "$tree/kiln" "$1/bin/kiln"
  fill_templates "$tree/kiln-$version.dist-info" METADATA WHEEL
  "$venv/bin/wheel" pack --dest-dir "$1" "$tree" >/dev/null
  PATH=$venv/bin:$PATH auditwheel repair --wheel-dir "$2" "$1"/*.whl 2>"$1/log" || fail "$(cat "$1/log")"
}
