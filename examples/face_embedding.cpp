// Two engines in a row: ssrnet estimates a head's yaw, with which resnet_dream corrects the face's embedding.
//
//   face_embedding ssrnet.onnx resnet_dream.onnx face_64.f32 face_224.f32
//
// The last two files hold the face at each model's size, as raw float32 planes. It prints the yaw, and then
// the embedding.

#include <strop/engine.h>

#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

namespace {

strop::Tensor read_face(const std::string& path, std::int64_t side) {
  strop::Tensor face(strop::DType::f32, {1, 3, side, side});
  std::ifstream file(path, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(face.data()), static_cast<std::streamsize>(face.byte_size()))) {
    throw std::runtime_error("cannot read a face from " + path);
  }
  return face;
}

void print_embedding(char** paths) {
  const strop::Engine pose = strop::Engine::load(paths[0]);
  const strop::Engine embedder = strop::Engine::load(paths[1]);

  // The results are yaw, pitch and roll, in degrees.
  const strop::Tensor angles = pose.run(std::vector{read_face(paths[2], 64)}).front();
  // This tensor refers to the first of them, so nothing is copied.
  const strop::Tensor yaw(strop::DType::f32, {1, 1, 1, 1}, angles.data());
  const strop::NamedTensors results =
      embedder.run({{"input_img", read_face(paths[3], 224)}, {"input_yaw", yaw}});

  std::cout << yaw.values<float>().front() << '\n';
  for (const float value : results.at(embedder.outputs().front().name).values<float>()) {
    std::cout << value << ' ';
  }
  std::cout << '\n';
}

}  // namespace

int main(int count, char** words) {
  if (count != 5) {
    std::cerr << "usage: face_embedding SSRNET RESNET_DREAM FACE_64 FACE_224\n";
    return 2;
  }
  try {
    print_embedding(words + 1);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
