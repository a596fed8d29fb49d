#include "compiler/kernels/pipeline.h"

#include "compiler/codegen/ptx.h"
#include "compiler/partition/inline_code.h"

namespace kiln {
namespace {

// A chunk on its way through registers.
struct HeldChunk {
  Expr words;
  Index position;
  Condition is_in_panel;
};

// Neighbouring threads take chunks that are neighbours in memory.
void ForOwnChunks(
    KernelBuilder& k, const StreamedPanel& stream,
    absl::FunctionRef<void(const Index& row, const Index& chunk, const Condition&)> body) {
  const Panel& panel = stream.panel;
  const int count = panel.rows * panel.chunks;
  for (int first = 0; first < count; first += k.threads()) {
    const Index number = k.Thread() + first;
    const Index inside = Clamp(number, 0, count - 1);
    const Condition is_own = Condition::Less(number, count);
    if (stream.is_unpacked) {
      body(inside % panel.rows, inside / panel.rows, is_own);
    } else {
      body(inside / panel.chunks, inside % panel.chunks, is_own);
    }
  }
}

void StartCopies(Stage& stage, const StreamedPanel& stream, const PanelSource& source,
                 const Index& step) {
  KernelBuilder& k = stage.builder;
  const int in_chunk = ElementsInChunk(stream.operand.factors);
  ForOwnChunks(k, stream, [&](const Index& row, const Index& chunk, const Condition& is_own) {
    k.If(is_own, [&] {
      CopyChunk(stage, stream.operand, source(step, row, chunk * in_chunk),
                stream.panel.At(k, row, chunk));
    });
  });
}

void LoadChunks(Stage& stage, const StreamedPanel& stream, const PanelSource& source,
                const Index& step, std::vector<HeldChunk>& held) {
  KernelBuilder& k = stage.builder;
  const int in_chunk = ElementsInChunk(stream.operand.factors);
  ForOwnChunks(k, stream, [&](const Index& row, const Index& chunk, const Condition& is_own) {
    const auto start_of = [&](int first) { return source(step, row, chunk * in_chunk + first); };
    const Expr words = stream.is_unpacked ? UnpackChunk(stage, start_of(0))
                                          : LoadChunk(stage, stream.operand, start_of);
    held.push_back({words, stream.panel.At(k, row, chunk), is_own});
  });
}

void StoreChunks(KernelBuilder& k, const std::vector<HeldChunk>& held) {
  for (const HeldChunk& chunk : held)
    k.If(chunk.is_in_panel, [&] { k.Store(kPanels, chunk.position, chunk.words); });
}

class Pipeline {
 public:
  Pipeline(Stage& stage, const BlockLayout& layout, Index steps,
           const std::array<PanelSource, 2>& sources)
      : stage_(stage),
        k_(stage.builder),
        layout_(layout),
        steps_(std::move(steps)),
        sources_(sources) {}

  void Run(StepBody body) {
    const int lead = layout_.lead;
    k_.For(
        lead, [&](const Index& step) { StoreChunks(k_, StartStep(step)); }, 1);
    const auto take_step = [&](const Index& step) {
      if (lead == 0) StoreChunks(k_, StartStep(step));
      if (has_ptx()) PtxOf(k_).AwaitCopies(k_, std::max(lead - 1, 0));
      if (layout_.block.unit == MatrixUnit::kWarpGroup) PtxOf(k_).PublishToWarpGroups(k_);
      k_.Barrier();
      std::vector<HeldChunk> held;
      body(step, InStage(0, step).panel, InStage(1, step).panel, [&] {
        if (lead > 0) held = StartStep(step + lead);
      });
      StoreChunks(k_, held);
      if (lead == 0) k_.Barrier();
    };
    k_.ForUpTo(steps_, take_step);
  }

 private:
  bool has_ptx() const { return IsPtx(layout_.block.unit); }

  StreamedPanel InStage(size_t which, const Index& step) const {
    StreamedPanel stream = layout_.streams.at(which);
    stream.panel.offset = stream.panel.offset + step % layout_.block.stages * layout_.stage_size;
    return stream;
  }

  // What passes through registers is loaded past the last step too, into a stage that is free.
  std::vector<HeldChunk> StartStep(const Index& step) {
    std::vector<HeldChunk> held;
    const Condition is_needed = Condition::Less(step, steps_);
    for (size_t which = 0; which < sources_.size(); ++which) {
      const StreamedPanel stream = InStage(which, step);
      if (stream.is_copied) {
        k_.If(is_needed, [&] { StartCopies(stage_, stream, sources_[which], step); });
      } else if (!is_needed.never()) {
        LoadChunks(stage_, stream, sources_[which], step, held);
      }
    }
    if (has_ptx()) PtxOf(k_).CommitCopies(k_);
    return held;
  }

  Stage& stage_;
  KernelBuilder& k_;
  const BlockLayout& layout_;
  const Index steps_;
  const std::array<PanelSource, 2>& sources_;
};

// The cells of a round have their loads in flight together. A long tail hides that wait anyway.
int64_t CellsInRound(const Stage& stage, int64_t cells) {
  constexpr double kLongTail = 64;
  std::vector<NodeId> stored;
  for (const Store& store : stage.fusion.stores) stored.push_back(store.value);
  const bool is_long = MeasureInline(stage.graph, stage.fusion, stored).arithmetic > kLongTail;
  const int64_t most = UnrolledSteps(stage.builder.traits(), is_long ? 6 : 3);
  return DivideUp(cells, DivideUp(cells, most));
}

}  // namespace

void FillPanel(Stage& stage, const StreamedPanel& stream, const PanelSource& source) {
  if (stream.is_copied) return StartCopies(stage, stream, source, 0);
  std::vector<HeldChunk> held;
  LoadChunks(stage, stream, source, 0, held);
  StoreChunks(stage.builder, held);
}

void RunSteps(Stage& stage, const BlockLayout& layout, const Index& steps,
              const std::array<PanelSource, 2>& sources, StepBody body) {
  Pipeline(stage, layout, steps, sources).Run(body);
}

void WriteBlock(Stage& stage, const BlockLayout& layout, Multiplier& sums, const Spot& corner) {
  KernelBuilder& k = stage.builder;
  const Panel& panel = layout.results;
  const int64_t count = int64_t{panel.rows} * panel.chunks;
  const int64_t in_round = CellsInRound(stage, DivideUp(count, k.threads()));
  const auto write_round = [&](const Index& first_row, const Index& round) {
    std::vector<Cell> cells;
    for (int64_t i = 0; i < in_round; ++i) {
      const Index number = (round * in_round + i) * k.threads() + k.Thread();
      const Coordinates at =
          Unflatten(Clamp(number, 0, count - 1), Shape{panel.rows, panel.chunks});
      Cell& cell = cells.emplace_back(
          stage.CellAt({corner.outer, corner.position + first_row + at[0], corner.vector + at[1]}));
      cell.is_valid = cell.is_valid & Condition::Less(number, count);
      const Expr bits = k.Load(kPanels, panel.At(k, at[0], at[1]), cell.place.lanes());
      stage.evaluator.Bind(stage.fusion.anchors[0], cell.place,
                           k.Reinterpret(bits, stage.anchor().type));
    }
    stage.WriteResults(cells, stage.fusion.domain);
  };
  const auto write_slab = [&](const Index& slab) {
    k.Barrier();
    sums.Spill(panel, slab * panel.rows);
    k.Barrier();
    k.For(
        DivideUp(count, in_round * k.threads()),
        [&](const Index& round) { write_round(slab * panel.rows, round); }, 1);
  };
  k.For(layout.slabs, write_slab, 1);
}

}  // namespace kiln
