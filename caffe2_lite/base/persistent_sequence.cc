#include "caffe2_lite/base/persistent_sequence.h"

#include <algorithm>
#include <span>
#include <utility>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {

// A node of an AVL tree whose elements are in its leaves, so an edit copies none of them. The empty tree is null.
struct PersistentSequence::Node {
  explicit Node(Blob leaf) : element(std::move(leaf)) {}
  Node(Tree first, Tree second)
      : size(first->size + second->size),
        height(std::max(first->height, second->height) + 1),
        left(std::move(first)),
        right(std::move(second)) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() { charge.Refund(); }

  int64_t size = 1;
  int height = 0;
  Tree left;
  Tree right;
  Blob element;
  // A loop may insert one tensor without end, which nothing else would count.
  Budget::Charge charge = Budget::Charge(sizeof(Node));
};

namespace {

using Node = PersistentSequence::Node;
using Tree = PersistentSequence::Tree;

Tree Leaf(const Blob& element) { return std::make_shared<const Node>(element); }

Tree Pair(Tree left, Tree right) { return std::make_shared<const Node>(std::move(left), std::move(right)); }

// The heights may differ by two, as they do after one edit.
Tree Balanced(const Tree& left, const Tree& right) {
  if (left == nullptr || right == nullptr) return left != nullptr ? left : right;
  if (left->height > right->height + 1) {
    const Tree& inner = left->right;
    if (left->left->height >= inner->height) return Pair(left->left, Pair(inner, right));
    return Pair(Pair(left->left, inner->left), Pair(inner->right, right));
  }
  if (right->height > left->height + 1) {
    const Tree& inner = right->left;
    if (right->right->height >= inner->height) return Pair(Pair(left, inner), right->right);
    return Pair(Pair(left, inner->left), Pair(inner->right, right->right));
  }
  return Pair(left, right);
}

Tree TreeOf(std::span<const Blob> elements) {
  if (elements.size() <= 1) return elements.empty() ? nullptr : Leaf(elements[0]);
  const size_t half = elements.size() / 2;
  return Pair(TreeOf(elements.first(half)), TreeOf(elements.subspan(half)));
}

Tree Inserted(const Tree& tree, int64_t position, const Tree& leaf) {
  if (tree == nullptr) return leaf;
  if (tree->size == 1) return position == 0 ? Pair(leaf, tree) : Pair(tree, leaf);
  if (position < tree->left->size) return Balanced(Inserted(tree->left, position, leaf), tree->right);
  return Balanced(tree->left, Inserted(tree->right, position - tree->left->size, leaf));
}

Tree Erased(const Tree& tree, int64_t position) {
  if (tree->size == 1) return nullptr;
  if (position < tree->left->size) return Balanced(Erased(tree->left, position), tree->right);
  return Balanced(tree->left, Erased(tree->right, position - tree->left->size));
}

void AppendLeaves(const Node& node, Blob::Sequence& elements) {
  if (node.size == 1) return elements.push_back(node.element);
  AppendLeaves(*node.left, elements);
  AppendLeaves(*node.right, elements);
}

}  // namespace

const PersistentSequence& PersistentSequence::Of(const Blob& blob) {
  blob.CheckKind(Blob::Kind::kSequence);
  return *std::get<std::shared_ptr<const PersistentSequence>>(blob.value_);
}

PersistentSequence::PersistentSequence(Blob::Sequence elements)
    : size_(std::ssize(elements)), elements_(std::move(elements)) {}

PersistentSequence::PersistentSequence(Tree tree) : size_(tree != nullptr ? tree->size : 0), tree_(std::move(tree)) {}

const Blob& PersistentSequence::operator[](int64_t position) const {
  if (const Blob::Sequence* flat = elements_.IfMade()) return (*flat)[position];
  const Node* node = tree().get();
  while (node->size > 1) {
    const bool is_left = position < node->left->size;
    if (!is_left) position -= node->left->size;
    node = is_left ? node->left.get() : node->right.get();
  }
  return node->element;
}

const Blob::Sequence& PersistentSequence::elements() const {
  return elements_.Get([&] {
    Blob::Sequence flat;
    flat.reserve(size_);
    if (size_ > 0) AppendLeaves(*tree(), flat);
    return flat;
  });
}

Blob PersistentSequence::With(int64_t position, const Blob& element) const {
  return BlobOf(Inserted(tree(), position, Leaf(element)));
}

Blob PersistentSequence::Without(int64_t position) const { return BlobOf(Erased(tree(), position)); }

Blob PersistentSequence::BlobOf(Tree tree) {
  Blob blob;
  blob.value_ = std::make_shared<const PersistentSequence>(std::move(tree));
  return blob;
}

const Tree& PersistentSequence::tree() const {
  return tree_.Get([&] { return TreeOf(*elements_.IfMade()); });
}

}  // namespace caffe2_lite
