connection: "warehouse"

include: "/views/*.view.lkml"

explore: orders {
  description: "Orders, and who placed them."
}
