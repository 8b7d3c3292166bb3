select count(*) as row_count
from {{ source('raw', 'users') }} as u
left join raw.posts on posts.user_id = u.id
left join raw.replies on replies.post_id = posts.id
left join raw.reactions on reactions.post_id = posts.id
left join raw.images on images.post_id = posts.id
left join raw.deals on deals."OwnerId" = u.id
left join raw.visits on visits.doctor_id = u.id
left join raw.pets on pets.owner_id = u.id
left join raw.orders_log on orders_log.user_id = u.id
left join raw.sales on sales.user_id = u.id
left join raw.fees on fees.user_id = u.id
left join raw.tickets on tickets.assignee_id = u.id
left join raw.lines on lines.order_id = orders_log.order_id
