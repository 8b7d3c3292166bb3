"""Our URN helpers agree with the SDK's."""

import pytest
from datahub.emitter.mce_builder import (
    make_dataset_urn_with_platform_instance,
    make_schema_field_urn,
)

from resources.catalog import urns


@pytest.mark.parametrize("name", ["shop.raw.orders", "a (b), c", "100%", "größe/x:y"])
def test_names_are_encoded_as_the_sdk_does_and_read_back(name):
    dataset = urns.dataset_urn("postgres", name, "DEV", "eu")
    assert dataset == make_dataset_urn_with_platform_instance("postgres", name, "eu", "DEV")
    assert urns.dataset_key(dataset) == urns.DatasetKey("postgres", f"eu.{name}", "DEV")
    assert urns.field_urn(dataset, name) == make_schema_field_urn(dataset, name)
    assert urns.field_key(urns.field_urn(dataset, name)) == (dataset, name)


@pytest.mark.parametrize(
    ("path", "simple"),
    [
        ("tags[0]", "tags[0]"),
        ("[version=2.0].[key=True].[type=User].[type=string].email", "email"),
        ("[version=2.0].[type=struct].address.[type=string].city", "address.city"),
        ("[version=2.0].[type=com.example.User].[type=array].[type=int].ids", "ids"),
    ],
)
def test_a_v2_field_path_reduces_to_its_names(path, simple):
    assert urns.simple_path(path) == simple
