# The notices of the libraries whose code is compiled into ours. They are collected in notices/PART/ of the build folder.

# c2l_bundles(PART NAME HEADER [OF TARGET] [IN_COMMENT] [TEXTS PATTERN...])
#
# Declares that a PART, which is core, plugins, cuda or python, is compiled with the library NAME. A shared library counts,
# since its headers may hold code. Call it by its file, as in libzip, and it has one folder in the wheel and not two.
# HEADER is any of its headers, among the include folders of TARGET or of the compiler. The notice is the comment that opens
# HEADER, given IN_COMMENT, or else a file that matches a PATTERN, or else that of the Debian package that has HEADER.
function(c2l_bundles part name header)
  cmake_parse_arguments(PARSE_ARGV 3 arg IN_COMMENT OF TEXTS)
  set(folders "")
  if(arg_OF)
    get_property(folders TARGET ${arg_OF} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  endif()
  foreach(folder IN LISTS folders CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    if(EXISTS "${folder}/${header}")
      set(header "${folder}/${header}")
      break()
    endif()
  endforeach()
  string(JOIN "\t" row "${PROJECT_BINARY_DIR}/notices/${part}/${name}" "${header}" ${arg_IN_COMMENT} ${arg_TEXTS})
  set_property(GLOBAL APPEND_STRING PROPERTY c2l_bundled "${row}\n")
endfunction()

# Follows the last declaration. A notice that cannot be had stops no build: it leaves a file called MISSING.
function(c2l_collect_notices)
  set(notices "${PROJECT_BINARY_DIR}/notices")
  get_property(rows GLOBAL PROPERTY c2l_bundled)
  file(REMOVE_RECURSE "${notices}")
  file(WRITE "${notices}/declared.tsv" "${rows}")
  file(MAKE_DIRECTORY "${notices}/core" "${notices}/plugins" "${notices}/cuda" "${notices}/python")

  set(python python3)
  if(Python_EXECUTABLE)
    set(python "${Python_EXECUTABLE}")
  endif()
  execute_process(COMMAND "${python}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../notices.py" "${notices}/declared.tsv"
                  RESULT_VARIABLE failure ERROR_VARIABLE errors)
  if(failure)
    foreach(part core plugins cuda python)
      file(WRITE "${notices}/${part}/MISSING"
           "The notices were not collected, which takes Python 3.11 or later. ${python}: ${failure}\n${errors}")
    endforeach()
  endif()
endfunction()

# c2l_install_notices(PART DESTINATION) makes them a part of the component PART.
function(c2l_install_notices part destination)
  install(FILES "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/copyright" DESTINATION "${destination}" COMPONENT ${part})
  install(DIRECTORY "${PROJECT_BINARY_DIR}/notices/${part}/" DESTINATION "${destination}/third-party" COMPONENT ${part})
  file(GLOB_RECURSE missing "${PROJECT_BINARY_DIR}/notices/${part}/MISSING")
  foreach(file IN LISTS missing)
    file(READ "${file}" complaint)
    install(CODE "message(WARNING [==[${complaint}]==])" COMPONENT ${part})
  endforeach()
endfunction()
