import pytest
from azure.core import MatchConditions
from azure.core.exceptions import ResourceModifiedError
from azure.storage.blob.aio import ContainerClient

from tests.parts.azurite import CREDENTIAL


async def test_a_new_container_is_empty_and_enforces_etags(container_url):
    async with ContainerClient.from_container_url(container_url, CREDENTIAL) as container:
        assert [name async for name in container.list_blob_names()] == []
        blob = container.get_blob_client("state")
        first = await blob.upload_blob(b"1")
        await blob.upload_blob(b"2", overwrite=True)
        with pytest.raises(ResourceModifiedError):
            await blob.delete_blob(
                etag=first["etag"], match_condition=MatchConditions.IfNotModified
            )
