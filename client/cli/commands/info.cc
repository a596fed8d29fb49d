#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/devices.h"
#include "plan_format/device/gpu_info_json.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::StatusOr<Report> DescribeAll(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const std::vector<GpuInfo> gpus, ListDevices(flags.backend));
  Table devices;
  for (const GpuInfo& gpu : gpus) {
    devices.push_back(Report{{"index", Count(devices.size())}} + Describe(gpu) +
                      Report{{"vendor", gpu.vendor}, {"is_cpu", gpu.is_cpu}});
  }
  return Report{{"devices", devices}};
}

Report DescribeInFull(const GpuInfo& gpu) {
  return Describe(gpu) + Report{{"vendor", gpu.vendor},
                                {"driver", gpu.driver},
                                {"device_class", Hash{DeviceClass(gpu)}},
                                {"is_cpu", gpu.is_cpu},
                                {"compute_units", Count(gpu.compute_units)},
                                {"group_size", Count(gpu.limits.group_size)},
                                {"shared_bytes", Bytes{gpu.limits.shared_bytes}},
                                {"buffer_bytes", Bytes{gpu.limits.buffer_bytes}},
                                {"bindings", Count(gpu.limits.bindings)},
                                {"subgroup_size", Count(gpu.features.subgroup_size)}};
}

}  // namespace

absl::Status InfoCommand(const Flags& flags) {
  if (flags.info.all) {
    KILN_ASSIGN_OR_RETURN(const Report report, DescribeAll(flags));
    std::cout << Format(report, flags.json);
    return absl::OkStatus();
  }
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, OpenDevice(flags));
  const GpuInfo& gpu = device->info();
  std::cout << (flags.json ? GpuInfoToJson(gpu) + "\n" : ToText(DescribeInFull(gpu)));
  return absl::OkStatus();
}

}  // namespace kiln
