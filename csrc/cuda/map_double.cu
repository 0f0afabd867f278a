#include "cuda/map.cuh"

namespace qg::cuda {

template void map_as<double>(const MapArgs& args);

}  // namespace qg::cuda
