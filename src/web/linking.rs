//! How a host asks for a linked device.

use std::path::PathBuf;

use super::{LinkedDevice, network::Network};
use crate::{
    AccountId, Address, ChannelBuilder,
    whatsapp::{AccountSetup, ChannelError, LockError, SocketLock},
};

/// How a device links itself if it has no credentials yet. With credentials it just connects.
///
/// The code to show arrives in a [`LinkChanged`](crate::hooks::LinkChanged) hook.
///
/// ```
/// use wa_channel::{WhatsAppChannel, web::Linking};
///
/// let by_qr_code = WhatsAppChannel::builder().linked_device(Linking::qr_code());
/// let by_phone_code =
///     WhatsAppChannel::builder().linked_device(Linking::phone_code("+15550000001".parse()?));
/// # Ok::<(), wa_channel::BoxError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Linking {
    pub(super) phone: Option<Address>,
    pub(super) network: Network,
}

impl Linking {
    /// The phone scans a [`QrCode`](crate::hooks::LinkState::QrCode).
    pub fn qr_code() -> Self {
        Self { phone: None, network: Network::WhatsApp }
    }

    /// The owner of `number` types a [`PairingCode`](crate::hooks::LinkState::PairingCode) on
    /// their phone.
    pub fn phone_code(number: Address) -> Self {
        Self { phone: Some(number), ..Self::qr_code() }
    }

    /// Sends the WebSocket and all HTTP to this port of 127.0.0.1, without TLS.
    #[cfg(feature = "testing")]
    pub fn with_mock_server(self, port: u16) -> Self {
        Self { network: Network::Loopback(port), ..self }
    }

    /// Makes a device that holds the socket lock on `auth_dir` itself, until it is dropped. It does
    /// not connect yet. An account that is given such a device must not have `authDir` as well.
    ///
    /// ```no_run
    /// use wa_channel::{WhatsAppChannel, web::Linking};
    ///
    /// # async fn run() -> Result<(), wa_channel::BoxError> {
    /// let device = Linking::phone_code("+15550000009".parse()?).open("auth/work").await?;
    /// let builder = WhatsAppChannel::builder().account_transport("work".parse()?, device);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// If another socket owns the directory, or it cannot be made.
    pub async fn open(self, auth_dir: impl Into<PathBuf>) -> Result<LinkedDevice, LockError> {
        let (dir, account) = (auth_dir.into(), AccountId::default());
        blocking::unblock(move || {
            let lock = SocketLock::acquire(&dir, &account)?;
            Ok(LinkedDevice::new(self, account, &dir, Some(lock)))
        })
        .await
    }
}

impl ChannelBuilder {
    /// Runs every account that was given no transport as a linked device, with its credentials in
    /// its `authDir`. It takes the place of any [`transport_factory`](Self::transport_factory).
    /// See [`web`](crate::web) for an example.
    pub fn linked_device(self, linking: Linking) -> Self {
        self.transport_factory(async move |setup: AccountSetup| {
            let missing = || ChannelError::Setup("a linked device needs `authDir`".into());
            let dir = setup.auth_dir.ok_or_else(missing)?;
            // The channel holds the lock.
            Ok(LinkedDevice::new(linking.clone(), setup.account, &dir, None))
        })
    }
}
