execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

pybind11_add_module(_kernel NO_EXTRAS binding.cc kernel.cc)
target_link_libraries(_kernel PRIVATE Threads::Threads)

# simd.cc is compiled once for each instruction set; kernel.cc picks one when the program runs.
function(add_instruction_set name lanes)
  add_library(simd_${name} OBJECT simd.cc)
  set_target_properties(simd_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_definitions(simd_${name} PRIVATE SIMD_NAME=${name} SIMD_LANES=${lanes})
  target_compile_options(simd_${name} PRIVATE -O3 -fno-math-errno -ffp-contract=fast ${ARGN})
  target_link_libraries(_kernel PRIVATE simd_${name})
endfunction()

add_instruction_set(portable 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 8 -mavx2 -mfma)
  add_instruction_set(avx512 16 -mavx512f -mfma -mprefer-vector-width=512)
endif()

install(TARGETS _kernel LIBRARY DESTINATION sagsin_cosim/privacy)
