"""Which of a mesh's triangles may cross another. Exact predicates are slow, and need only be asked about these few.

A triangle has five walls: its own plane from either side, and a plane at right angles to that through each edge.
Another triangle cannot cross it if that one's corners lie beyond a wall, but for those which the two share in the wall.
"""

import numpy as np

from hndf_med.geometry.boxes import MAX_DEPTH, box_tree
from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.vectors import cross, dot, minus, row
from hndf_med.kernel_cache.jit import inline, kernel

_MARGIN = 1e-9  # beyond a wall, relative to the triangles' size. Rounding errs by a millionth of that


def suspect_faces(surface: Surface) -> Array:
    """The numbers of all the triangles that cross another, and of a few more."""
    tree = box_tree(surface)
    a, b, c = (tree.vertices.take(corner, axis=0) for corner in tree.faces.T)
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)

    # A triangle that has collapsed counts as endless, so that nothing is beyond the margin.
    sizes = (high - low) @ np.ones(3)
    sizes[surface.face_areas[tree.order] <= _MARGIN * sizes**2] = np.inf

    is_suspect = np.zeros(len(sizes), bool)
    stack = np.empty(MAX_DEPTH, np.int32)
    _mark(tree.vertices, tree.faces, tree.nodes, tree.boxes, np.hstack([low, high]), sizes, stack, is_suspect)
    return np.sort(tree.order[is_suspect])


@inline
def _meet(boxes: Array, one: int, others: Array, other: int) -> bool:
    apart = False
    for axis in range(3):
        apart |= (boxes[one, axis] > others[other, axis + 3]) | (boxes[one, axis + 3] < others[other, axis])
    return not apart


@inline
def _is_corner(vertex: int, faces: Faces, face: int) -> bool:
    return bool((vertex == faces[face, 0]) | (vertex == faces[face, 1]) | (vertex == faces[face, 2]))


@inline
def _is_walled_off(vertices: Points, faces: Faces, face: int, other: int, size: float) -> bool:
    a = row(vertices, faces[face, 0])
    normal = cross(minus(row(vertices, faces[face, 1]), a), minus(row(vertices, faces[face, 2]), a))
    for wall in range(5):
        start = row(vertices, faces[face, wall % 3])
        if wall >= 3:
            scale = size if wall == 3 else -size
            outwards = scale * normal[0], scale * normal[1], scale * normal[2]
        elif not _is_corner(faces[face, (wall + 2) % 3], faces, other):
            outwards = cross(minus(row(vertices, faces[face, (wall + 1) % 3]), start), normal)
        else:
            continue

        shared = beyond = 0
        for corner in range(3):
            vertex = faces[other, corner]
            shared += _is_corner(vertex, faces, face)
            beyond += dot(minus(row(vertices, vertex), start), outwards) > _MARGIN * size * size * size * size
        if beyond and beyond + shared == 3:
            return True
    return False


@kernel
def _mark(
    vertices: Points,
    faces: Faces,
    nodes: Array,
    boxes: Array,
    own_boxes: Array,
    sizes: Array,
    stack: Array,
    is_suspect: Array,
) -> None:
    """Each triangle searches the tree for the later ones whose boxes meet its own."""
    for face in range(len(faces)):
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            child = nodes[node, 2]
            if child:
                for branch in range(child, child + 2):
                    stack[depth] = branch
                    depth += (nodes[branch, 1] > face + 1) & _meet(own_boxes, face, boxes, branch)
                continue

            for other in range(max(nodes[node, 0], face + 1), nodes[node, 1]):
                if _meet(own_boxes, face, own_boxes, other):
                    for one, two in ((face, other), (other, face)):
                        if _is_walled_off(vertices, faces, one, two, sizes[face] + sizes[other]):
                            break
                    else:
                        is_suspect[face] = is_suspect[other] = True
