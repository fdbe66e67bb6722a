// Reads float32 rows of x y z nx ny nz from stdin, and writes each one's SHOT and spin image, for a radius of 1.
#include <pcl/features/shot.h>
#include <pcl/features/spin_image.h>
#include <pcl/point_types.h>

#include <cstdio>

template <typename Feature, template <typename...> typename Estimator>
auto describe(pcl::PointCloud<pcl::PointXYZ>::Ptr points, pcl::PointCloud<pcl::Normal>::Ptr normals) {
  Estimator<pcl::PointXYZ, pcl::Normal, Feature> estimator;
  pcl::PointCloud<Feature> features;
  estimator.setInputCloud(points);
  estimator.setInputNormals(normals);
  estimator.setRadiusSearch(1.0);
  estimator.compute(features);
  return features;
}

int main() {
  auto points = pcl::make_shared<pcl::PointCloud<pcl::PointXYZ>>();
  auto normals = pcl::make_shared<pcl::PointCloud<pcl::Normal>>();
  for (float row[6]; std::fread(row, sizeof row, 1, stdin) == 1;) {
    points->emplace_back(row[0], row[1], row[2]);
    normals->emplace_back(row[3], row[4], row[5]);
  }
  auto shots = describe<pcl::SHOT352, pcl::SHOTEstimation>(points, normals);
  auto spins = describe<pcl::Histogram<153>, pcl::SpinImageEstimation>(points, normals);
  for (std::size_t i = 0; i < points->size(); ++i) {
    std::fwrite(shots[i].descriptor, sizeof(float), 352, stdout);
    std::fwrite(spins[i].histogram, sizeof(float), 153, stdout);
  }
}
