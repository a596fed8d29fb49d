# The targets Kiln::executor and Kiln::client, wherever this prefix has been moved.
get_filename_component(_kiln_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Kiln::executor)
  foreach(_kiln_part executor client)
    add_library(Kiln::${_kiln_part} SHARED IMPORTED)
    set_target_properties(Kiln::${_kiln_part} PROPERTIES
      IMPORTED_LOCATION "${_kiln_prefix}/lib/libkiln_${_kiln_part}.so.1"
      INTERFACE_INCLUDE_DIRECTORIES "${_kiln_prefix}/include")
  endforeach()
  set_target_properties(Kiln::client PROPERTIES INTERFACE_LINK_LIBRARIES Kiln::executor)
endif()
